use super::{render::Page, *};

fn page(html: &str) -> Page {
    render(html, &Fuel::default())
}

fn assert_hidden(html: &str) {
    let page = page(&format!("<p>Hello</p>{html}"));
    assert_eq!((page.text.as_str(), page.hidden.trim()), ("Hello", "word"), "{html}");
}

fn assert_shown(html: &str) {
    let page = page(html);
    assert_eq!((page.text.as_str(), page.hidden.trim()), ("word", ""), "{html}");
}

#[test]
fn each_way_of_styling_text_out_of_sight_hides_it() {
    for style in [
        "DISPLAY : none !important; display: block",
        r"d\69splay:/**/n\6f ne",
        "display:none;display:bogus",
        "&#100;isplay:none",
        "visibility:hidden",
        "opacity:.01",
        "filter:opacity(0%)",
        "font-size:0",
        "font-size:1pt",
        "font-size:calc(2px*3 - 6px)",
        "font:bold 0/0 a",
        "color:#FEFEFE",
        "color:hsl(0 0% 100%)",
        "color:rgba(0,0,0,0)",
        "color:light-dark(#fff, #000)",
        "-webkit-text-fill-color:transparent",
        "background:#000",
        "color:red;background:currentColor",
        "color:white;background:linear-gradient(#fff,#fff)",
        "--c:#fff;color:var(--c)",
        "display:var(--missing, none)",
        "max-height:0;overflow:hidden",
        "width:1px;height:1px;overflow:hidden",
        "position:absolute;left:-9999px",
        "position:fixed;top:-200px",
        "position:relative;right:200vw",
        "margin:0 0 0 -100em",
        "text-indent:-9999px",
        "text-indent:100%;overflow:hidden",
        "position:fixed;left:100%",
        "transform:translateX(-5000px)",
        "transform:scale(0)",
        "position:absolute;clip:rect(0,0,0,0)",
        "clip-path:inset(50%)",
        "mso-hide:all",
        "font-size:0dvh",
        "block-size:0;overflow:clip",
        "margin-inline-start:-9999px",
    ] {
        assert_hidden(&format!("<div style='{style}'><b>word</b></div>"));
    }
}

#[test]
fn styles_that_only_look_like_hiding_do_not() {
    for style in [
        "display:none;display:block",
        "opacity:.5",
        "font-size:8px;color:#999",
        "font:400 12px/0 Arial",
        "color:#fff;background:#123",
        "color:#fff;background:url(dark.png)",
        "color:#fff;background:linear-gradient(#000,#444)",
        "color:transparent;background:linear-gradient(red,blue);background-clip:text",
        "color:windowtext;background:none 0 100",
        "height:0",
        "max-height:0;overflow:hidden;max-height:none",
        "position:absolute;left:-9999px;left:auto",
        "max-height:200px;overflow:hidden",
        "left:-9999px",
        "position:relative;top:-2px;margin-left:-20px;text-indent:-.25in",
        "font-family:\"display:none\"",
        "backface-visibility:hidden",
    ] {
        assert_shown(&format!("<div style='{style}'><b>word</b></div>"));
    }
}

#[test]
fn a_child_can_undo_what_it_inherits_and_nothing_else() {
    assert_shown("<div style='font-size:0'><p style='font-size:14px'>word");
    assert_shown("<div style='visibility:hidden'><p style='visibility:visible'>word");
    assert_shown("<table bgcolor=003366><tr><td><font color=white>word");
    assert_shown("<div style='color:#fff'><a href=x>word");
    assert_hidden("<div style='font-size:0'><p style='font-size:2em'>word");
    assert_hidden("<div style='opacity:0'><p style='opacity:1'>word");
    assert_hidden("<div hidden><p style='display:block'>word");
    assert_hidden("<div style='background:#000;color:#fff'><p style='background:#fff'>word");
}

#[test]
fn style_sheets_follow_the_cascade() {
    let with =
        |sheet: &str| format!("<div id=a><i></i><span class='b C' data-x=yz>word</span></div><style>{sheet}</style>");
    for sheet in [
        "<!-- q, .c {display:none} -->",
        "#a > span {color:white} .b {color:black}",
        "i + [data-x^=y]:not(.d):last-child {font-size:0}",
        "div :nth-child(2n) {opacity:0}",
        "@import 'x'; @media screen and (min-width:1px) {.b {display:none}}",
        "#a {color:red; .b {display:none}}",
        "div {> span:last-child {opacity:0}}",
        "span {i + & {&.c {@media screen {font-size:0}}}}",
        ".b {q {color:red} display:none}",
        ".b {display:none; --x:{} display:inline}",
        ".b {display:none; <!-- display:inline}",
        "div:has(> i) .b, .none {display:none}",
        ":has(+ .b) ~ span {display:none}",
        ":root {--s:0px} .b {font-size:var(--s)}",
    ] {
        assert_hidden(&with(sheet));
    }
    for sheet in [
        ".b {display:none} .b {display:inline}",
        ".b.d, p .b, .b:hover, .b::before {display:none}",
        "p {.b {display:none}} .b {.b {display:none} &:hover {display:none}}",
        ".b {& {display:none} display:inline}",
        ".b:has(i), div:has(> q, + i) {display:none}",
        "@media print {.b {display:none}}",
        "@media (max-width:480px) {.b {display:none}}",
        "@media (prefers-color-scheme:dark) {.b {color:#fff}}",
        "/* .b {display:none} */ div {background:navy} .b {color:#fff}",
    ] {
        assert_shown(&with(sheet));
    }
}

#[test]
fn broken_markup_nests_as_in_a_browser() {
    assert_hidden("<p><font color=white></p><p>word");
    assert_hidden("<div hidden/>word");
    assert_hidden("<span hidden><div></span>word</div>");
    assert_hidden("<progress>word</progress>");
    assert_hidden("<math><mphantom><mtext>word");
    assert_shown("<p hidden><p>word");
    assert_shown("<table hidden>word</table>");
    assert_shown("<title>a</title><!-- b --><script>c</script>word");
}

#[test]
fn paragraphs_lists_cells_and_quotes_stay_apart() {
    let html = "<p>A  <b>b</b>c</p><ol start=3><li>d<li><p>e</ol><table><tr><td><p>1<td><td><p>2<tr><td><s>3</s><td>4</table>\
                <blockquote>f<br><br>g</blockquote><pre>h  i\nj</pre>";
    assert_eq!(page(html).text, "A bc\n\n3. d\n\n4. e\n\n1 | | 2\n~~3~~ | 4\n> f\n>\n> g\n\nh  i\nj");
}

#[test]
fn endless_nesting_keeps_its_text_and_its_secrets() {
    let page = page(&format!("{}<i hidden>secret</i>word", "<div>".repeat(20_000)));
    assert_eq!((page.text.as_str(), page.hidden.trim(), page.is_whole), ("word", "secret", false));
}

#[test]
fn a_large_inline_image_costs_nothing_after_it() {
    let page = page(&format!("<img src='data:image/png;base64,{}'>word", "iVBOR/w0KG".repeat(100_000)));
    assert_eq!((page.text.as_str(), page.is_whole), ("word", true));
}

#[test]
fn when_styling_runs_out_of_fuel_nothing_unchecked_is_shown() {
    let fuel = Fuel { styling: Tank(Cell::new(5000)), ..Fuel::default() };
    let page = render(&format!("<style>{} p {{display:none}}</style><p>secret", "i {color:red}".repeat(100)), &fuel);
    assert_eq!((page.text.as_str(), page.is_whole), ("", false));
}

#[test]
fn a_price_is_not_changed_by_how_it_is_set() {
    let html = "<span style='text-decoration:line-through'>$60</span> $49<sup>99</sup> on the 4<sup>th</sup>";
    assert_eq!(page(html).text, "~~$60~~ $49^99 on the 4th");
}

#[test]
fn a_self_closed_title_swallows_only_what_follows_visible_text() {
    assert_shown("<head><title/></head><p>word");
    assert_eq!(page("<p>Hello</p><title/>word").text, "Hello");
}

#[test]
fn what_is_inside_a_picture_or_a_player_is_not_read() {
    for html in ["<svg><text x=-999>word</text></svg>", "<svg width=0>word</svg>", "<video>word</video>"] {
        assert_hidden(html);
    }
    assert_shown("<svg/><svg><path d=M0/></svg>word");
}

#[test]
fn a_row_stays_on_one_line_and_each_cell_in_its_column() {
    let rows = "<tr><td><td>Basic<br><td><div><p>Pro</div><tr><td><p>SSO<td><br><td><p>x<p>y";
    assert_eq!(page(&format!("<table border=1>{rows}")).text, "| Basic | Pro\nSSO | | x\n\ny");
    let layout = "<table><tr><td>&nbsp;<td><table><tr><td>a<tr><td>b</table></table>c<table><td>d<td><blockquote>e";
    assert_eq!(page(layout).text, "a\nb\nc\nd\n> e");
    assert_eq!(page("<table><tr><td><table border=1><td><td>a</table><tr><td><td>Bye").text, "| a\nBye");
}

#[test]
fn a_list_is_counted_as_its_reader_sees_it() {
    let html = "<ol type=a><li>x<li>y</ol><ol start=14 style='list-style-type:upper-roman'><li>z";
    assert_eq!(page(html).text, "a. x\nb. y\nXIV. z");
    let html = "<ol style='list-style:upper-alpha inside'><li>x<li style='list-style-type:lower-roman'>y<li type=a>z";
    assert_eq!(page(html).text, "A. x\nii. y\nc. z");
}

#[test]
fn white_space_collapses_wherever_it_falls_in_a_long_line() {
    for length in 1..40 {
        let start = "é".repeat(length);
        assert_eq!(page(&format!(" {start}  £5\u{a0} b\t\nc <i>d</i> ")).text, format!("{start} £5 b c d"));
    }
}

#[test]
fn only_a_mail_programs_own_blockquote_cites_mail() {
    assert!(page("<blockquote class=gmail_quote>a").cites && !page("<blockquote class=pull-quote>a").cites);
}

#[test]
fn rules_nested_to_any_depth_or_width_end_within_the_fuel() {
    let fuel = || Fuel { styling: Tank(Cell::new(500_000)), ..Fuel::default() };
    for sheet in ["& & &, &&& {color:red;".repeat(5000), format!("{} {{color:red}}", ":has(*".repeat(5000))] {
        assert!(render(&format!("a<style>{sheet}</style><p><b>b"), &fuel()).text.len() <= 4);
    }
}
