//! A small document tree for html5ever to build, so that broken markup nests as it does in a browser.

use std::{
    borrow::Cow,
    cell::{Cell, Ref, RefCell},
    num::NonZeroU32,
    ops::{Index, IndexMut},
};

use html5ever::{
    Attribute, LocalName, QualName, local_name, ns,
    tendril::StrTendril,
    tree_builder::{ElementFlags, NodeOrText, QuirksMode, TreeSink},
};

use super::Tank;

/// Prices that hold the tree to about a million nodes.
const NODE_STEPS: usize = 150;
const ATTRIBUTE_STEPS: usize = 75;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Id(NonZeroU32);

pub const DOCUMENT: Id = Id(NonZeroU32::MIN);

pub enum Content {
    Attributes(Vec<Attribute>),
    Text(StrTendril),
    Comment(StrTendril),
}

pub struct Node {
    name: QualName,
    pub content: Content,
    pub parent: Option<Id>,
    pub previous: Option<Id>,
    pub next: Option<Id>,
    pub first_child: Option<Id>,
    last_child: Option<Id>,
    depth: u32,
}

impl Node {
    /// Empty for what is no element.
    pub fn tag(&self) -> &str {
        &self.name.local
    }

    pub fn attributes(&self) -> &[Attribute] {
        match &self.content {
            Content::Attributes(attributes) => attributes,
            _ => &[],
        }
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes().iter().find(|attribute| &*attribute.name.local == name).map(|attribute| &*attribute.value)
    }
}

#[derive(Default)]
pub struct Dom(Vec<Node>);

impl Index<Id> for Dom {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.0[id.0.get() as usize - 1]
    }
}

impl IndexMut<Id> for Dom {
    fn index_mut(&mut self, id: Id) -> &mut Node {
        &mut self.0[id.0.get() as usize - 1]
    }
}

impl Dom {
    /// In the order of the source.
    pub fn nodes(&self) -> &[Node] {
        &self.0
    }

    /// The descendants of `top`.
    pub fn below(&self, top: Id) -> impl Iterator<Item = Id> {
        let mut waiting = Vec::from_iter(self[top].first_child);
        std::iter::from_fn(move || {
            let id = waiting.pop()?;
            waiting.extend(self[id].next.into_iter().chain(self[id].first_child));
            Some(id)
        })
    }

    fn add(&mut self, name: QualName, content: Content) -> Id {
        let id = Id(NonZeroU32::MIN.saturating_add(u32::try_from(self.0.len()).unwrap_or(u32::MAX)));
        let (parent, previous, next, first_child, last_child) = (None, None, None, None, None);
        self.0.push(Node { name, content, parent, previous, next, first_child, last_child, depth: 0 });
        id
    }

    fn detach(&mut self, id: Id) {
        let node = &mut self[id];
        let (Some(parent), previous, next) = (node.parent.take(), node.previous.take(), node.next.take()) else {
            return;
        };
        self.join(parent, previous, next);
    }

    /// Makes two children of `parent` neighbours; `None` stands for either end.
    fn join(&mut self, parent: Id, left: Option<Id>, right: Option<Id>) {
        match left {
            Some(left) => self[left].next = right,
            None => self[parent].first_child = right,
        }
        match right {
            Some(right) => self[right].previous = left,
            None => self[parent].last_child = left,
        }
    }

    fn before(&self, parent: Id, next: Option<Id>) -> Option<Id> {
        next.map_or(self[parent].last_child, |next| self[next].previous)
    }
}

pub struct Builder<'a> {
    dom: RefCell<Dom>,
    /// Of the node placed last, which is about how many elements are open.
    pub depth: Cell<usize>,
    fuel: &'a Tank,
}

impl<'a> Builder<'a> {
    pub fn new(fuel: &'a Tank) -> Self {
        let builder = Self { dom: RefCell::default(), depth: Cell::new(0), fuel };
        builder.add(local_name!(""), Content::Attributes(Vec::new()));
        builder
    }

    fn add(&self, name: LocalName, content: Content) -> Id {
        self.fuel.burn(NODE_STEPS);
        self.dom.borrow_mut().add(QualName::new(None, ns!(), name), content)
    }

    fn insert(&self, parent: Id, next: Option<Id>, child: NodeOrText<Id>) {
        let id = match child {
            NodeOrText::AppendNode(id) => id,
            NodeOrText::AppendText(text) => {
                let mut dom = self.dom.borrow_mut();
                if let Some(previous) = dom.before(parent, next)
                    && let Content::Text(earlier) = &mut dom[previous].content
                {
                    return earlier.push_tendril(&text);
                }
                drop(dom);
                self.add(local_name!(""), Content::Text(text))
            }
        };
        let mut dom = self.dom.borrow_mut();
        dom.detach(id);
        let previous = dom.before(parent, next);
        dom.join(parent, previous, Some(id));
        dom.join(parent, Some(id), next);
        (dom[id].parent, dom[id].depth) = (Some(parent), dom[parent].depth + 1);
        self.depth.set(dom[id].depth as usize);
    }
}

impl TreeSink for Builder<'_> {
    type Handle = Id;
    type Output = Dom;
    type ElemName<'a>
        = Ref<'a, QualName>
    where
        Self: 'a;

    fn finish(self) -> Dom {
        self.dom.into_inner()
    }

    fn get_document(&self) -> Id {
        DOCUMENT
    }

    fn elem_name<'a>(&'a self, id: &'a Id) -> Ref<'a, QualName> {
        Ref::map(self.dom.borrow(), |dom| &dom[*id].name)
    }

    fn create_element(&self, name: QualName, attributes: Vec<Attribute>, _: ElementFlags) -> Id {
        self.fuel.burn(NODE_STEPS + ATTRIBUTE_STEPS * attributes.len());
        self.dom.borrow_mut().add(name, Content::Attributes(attributes))
    }

    fn create_comment(&self, text: StrTendril) -> Id {
        self.add(local_name!(""), Content::Comment(text))
    }

    fn create_pi(&self, _: StrTendril, data: StrTendril) -> Id {
        self.create_comment(data)
    }

    fn append(&self, parent: &Id, child: NodeOrText<Id>) {
        self.insert(*parent, None, child);
    }

    fn append_before_sibling(&self, sibling: &Id, child: NodeOrText<Id>) {
        self.append_based_on_parent_node(sibling, &DOCUMENT, child);
    }

    fn append_based_on_parent_node(&self, sibling: &Id, otherwise: &Id, child: NodeOrText<Id>) {
        let parent = self.dom.borrow()[*sibling].parent;
        self.insert(parent.unwrap_or(*otherwise), parent.and(Some(*sibling)), child);
    }

    fn add_attrs_if_missing(&self, id: &Id, more: Vec<Attribute>) {
        if let Content::Attributes(attributes) = &mut self.dom.borrow_mut()[*id].content {
            self.fuel.burn((ATTRIBUTE_STEPS + attributes.len()) * more.len());
            for attribute in more {
                if attributes.iter().all(|own| own.name != attribute.name) {
                    attributes.push(attribute);
                }
            }
        }
    }

    fn remove_from_parent(&self, id: &Id) {
        self.dom.borrow_mut().detach(*id);
    }

    fn reparent_children(&self, from: &Id, to: &Id) {
        let first_child = || self.dom.borrow()[*from].first_child;
        while let Some(child) = first_child() {
            self.fuel.burn(10);
            self.insert(*to, None, NodeOrText::AppendNode(child));
        }
    }

    fn get_template_contents(&self, template: &Id) -> Id {
        *template
    }

    fn same_node(&self, one: &Id, other: &Id) -> bool {
        one == other
    }

    fn allow_declarative_shadow_roots(&self, _: &Id) -> bool {
        false
    }

    fn parse_error(&self, _: Cow<'static, str>) {}

    fn append_doctype_to_document(&self, _: StrTendril, _: StrTendril, _: StrTendril) {}

    fn set_quirks_mode(&self, _: QuirksMode) {}
}
