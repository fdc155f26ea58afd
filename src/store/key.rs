//! Keys whose bytes sort as their parts do.

use crate::model::{BodyId, CredentialId, JobId, MessageId, SessionId, Time};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub(super) Vec<u8>);

impl Key {
    pub fn and(mut self, part: &(impl KeyPart + ?Sized)) -> Self {
        part.append_to(&mut self.0);
        self
    }

    pub fn with_room() -> Self {
        Self(Vec::with_capacity(64))
    }

    /// The first key after all that start with this one.
    pub(super) fn past_prefix(&self) -> Self {
        let mut bytes = self.0.clone();
        while let Some(last) = bytes.pop() {
            if last < u8::MAX {
                bytes.push(last + 1);
                return Self(bytes);
            }
        }
        // No key starts with this many: text is UTF-8, and times and counts are far smaller.
        Self(vec![u8::MAX; 16])
    }
}

impl std::borrow::Borrow<[u8]> for Key {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

macro_rules! key {
    ($($part:expr),+) => {
        $crate::store::Key::with_room()$(.and(&$part))+
    };
}

pub(crate) use key;

pub trait KeyPart {
    fn append_to(&self, bytes: &mut Vec<u8>);
}

impl KeyPart for str {
    /// Shifted by one, which UTF-8 leaves room for, so that the final zero occurs in no text.
    fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.bytes().map(|byte| byte + 1).chain([0]));
    }
}

impl KeyPart for String {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        self.as_str().append_to(bytes);
    }
}

impl KeyPart for u64 {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.to_be_bytes());
    }
}

impl KeyPart for Time {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        self.millis().append_to(bytes);
    }
}

impl<T: KeyPart + ?Sized> KeyPart for &T {
    fn append_to(&self, bytes: &mut Vec<u8>) {
        (**self).append_to(bytes);
    }
}

macro_rules! bytes_as_they_are {
    ($($type:ty),+) => {$(
        impl KeyPart for $type {
            fn append_to(&self, bytes: &mut Vec<u8>) {
                bytes.extend_from_slice(&self.0);
            }
        }
    )+};
}

bytes_as_they_are!(Key, SessionId, MessageId, JobId, CredentialId, BodyId);
