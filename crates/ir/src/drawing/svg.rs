//! The sizes and the markup of figures. Text is monospaced, so that its width is known.

use super::{
    Figure, Kind, Side, layering,
    layout::{self, Hop, Item},
};

/// It has a background of its own, so it is readable where a viewer ignores the colour scheme.
const STYLE: &str = "
text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2328;text-anchor:middle}
.note{font-size:10px;fill:#57606a}.type{font-size:10px;fill:#0550ae}.start text{text-anchor:start}
path{fill:none;stroke:#6e7781;stroke-width:1.2}.ends{marker-end:url(#tip)}#tip path{fill:#6e7781;stroke:none}
.page{fill:#fff}.operation,.tag{fill:#f6f8fa;stroke:#8c959f}.port{fill:#dafbe1;stroke:#2da44e}
.scope,.open{fill:#54aeff;stroke:#218bff;fill-opacity:.25}.open{fill-opacity:.07}
.control{fill:#d4a72c;stroke:#bf8700;fill-opacity:.1}
@media(prefers-color-scheme:dark){
text{fill:#e6edf3}.note{fill:#9ea7b3}.type{fill:#79c0ff}path{stroke:#8b949e}#tip path{fill:#8b949e}
.page{fill:#0d1117}.operation,.tag{fill:#21262d;stroke:#6e7681}.port{fill:#12361f}}
";

const TIP: &str = "<marker id='tip' markerUnits='userSpaceOnUse' markerWidth='7' markerHeight='6' \
                   refX='7' refY='3' orient='auto'><path d='M0 0L7 3L0 6z'/></marker>";

/// The font sizes of titles and of all other text, and the height of a line of that.
const LARGE: i32 = 12;
const SMALL: i32 = 10;
const LINE: i32 = 13;

/// The space inside a box or a frame, and the length of wire above a label.
const PADDING: i32 = 12;
const STEM: i32 = 5;

/// The distance between wires that enter one box.
const PITCH: i32 = 14;

/// The most characters in a line, and the most notes in a box.
const COLUMNS: usize = 56;
const NOTES: usize = 6;

/// A line that is ready to be markup, and its width.
#[derive(Default)]
struct Line(String, i32);

impl Line {
    fn new(text: &str, size: i32) -> Self {
        // Control characters and others that do not print are spelled out.
        let spelled = text.chars().flat_map(|c| {
            let plain = matches!(c, '"' | '\'' | '\\');
            c.escape_debug().skip(usize::from(plain))
        });
        let mut shown = Vec::from_iter(spelled.take(COLUMNS + 1));
        if shown.len() > COLUMNS {
            shown.splice(COLUMNS - 1.., ['\u{2026}']);
        }
        // From here on, characters may be as wide as two.
        let wide = |&c: &char| ('\u{1100}'..'\u{1200}').contains(&c) || c >= '\u{2600}';
        let columns = (shown.len() + shown.iter().filter(|c| wide(c)).count()) as i32;
        let text = String::from_iter(shown).replace('&', "&amp;").replace('<', "&lt;");
        Self(text.replace('>', "&gt;"), (columns * size * 61 + 99) / 100)
    }

    fn write(&self, markup: &mut String, class: &str, x: i32, y: i32) {
        if self.1 > 0 {
            *markup += &format!("<text class='{class}' x='{x}' y='{y}'>{}</text>\n", self.0);
        }
    }
}

/// Figures that have been drawn, and where their wires meet the frame around them.
#[derive(Default)]
struct Picture {
    markup: String,
    width: i32,
    height: i32,
    /// In the order of the frame's inputs: where each goes, and whether it ends there.
    entries: Vec<(i32, bool)>,
    /// In the order of the frame's outputs: where each starts.
    exits: Vec<(i32, i32)>,
}

/// A figure that has been measured.
struct Measured {
    figure: Figure,
    title: Line,
    notes: Vec<Line>,
    labels: Vec<Line>,
    /// The size of its outline.
    width: i32,
    height: i32,
    /// What a frame holds, and where that starts.
    inside: Option<(Picture, i32, i32)>,
}

pub(super) fn document(figures: Vec<Figure>) -> String {
    let Picture { markup, width, height, .. } = picture(figures);
    let (width, height) = (width + 2 * PADDING, height + 2 * PADDING);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}'>\n<style>{STYLE}</style>\n<defs>{TIP}</defs>\n\
         <rect class='page' width='{width}' height='{height}'/>\n\
         <g transform='translate({PADDING} {PADDING})'>\n{markup}</g>\n</svg>\n"
    )
}

fn picture(mut figures: Vec<Figure>) -> Picture {
    let rows = layering::rows(&mut figures);
    let links = layering::links(&figures);
    let measured = Vec::from_iter(figures.into_iter().map(Measured::new));
    let mut items = measured.iter().zip(rows).map(|(figure, row)| figure.item(row)).collect();
    let (mut hops, width, height) = layout::arrange(&mut items, &links);
    let mut picture = Picture { width, height, ..Picture::default() };
    hops.sort_by_key(|hop| (hop.end.map(|end| end.0), hop.from.0, hop.end));
    for hops in hops.chunk_by_mut(|a, b| a.end.map(|end| end.0) == b.end.map(|end| end.0)) {
        let target = hops[0].end.map(|end| (&measured[end.0], &items[end.0]));
        let target = target.filter(|x| x.0.inside.is_none() && x.0.figure.kind != Kind::Pin);
        if let Some((figure, item)) = target {
            figure.receive(item, hops, &mut picture.markup);
        }
        for &Hop { from: (x0, y0), turn, to: (x1, y1), .. } in &*hops {
            // A wire arrives straight, under its arrowhead.
            let end = if target.is_some() { y1 - 6 } else { y1 };
            let middle = (turn + end) / 2;
            let curve = format!("V{turn}C{x0} {middle} {x1} {middle} {x1} {end}");
            let path = format!("M{x0} {y0}{}V{y1}", if x0 == x1 { "" } else { &curve });
            wire(&mut picture.markup, &path, target.is_some());
        }
    }
    for (figure, item) in measured.iter().zip(&items) {
        figure.write(item, &mut picture.markup);
        match figure.figure.side {
            Side::Free => {}
            Side::Entry => picture.entries.push((item.x, figure.figure.kind != Kind::Pin)),
            Side::Exit => picture.exits.push((item.x, item.y + item.height)),
        }
    }
    picture
}

fn wire(markup: &mut String, path: &str, ends: bool) {
    *markup += &format!("<path {}d='{path}'/>\n", if ends { "class='ends' " } else { "" });
}

impl Measured {
    fn new(mut figure: Figure) -> Self {
        if figure.notes.len() > NOTES {
            let more = format!("and {} more", figure.notes.len() + 1 - NOTES);
            figure.notes.splice(NOTES - 1.., [more]);
        }
        let title = Line::new(&figure.title, if figure.kind == Kind::Tag { SMALL } else { LARGE });
        let notes = Vec::from_iter(figure.notes.iter().map(|note| Line::new(note, SMALL)));
        let labels = Vec::from_iter(figure.outputs.iter().map(|x| Line::new(&x.1, SMALL)));
        let text = notes.iter().fold(title.1, |width, note| width.max(note.1));
        let (width, height) = (text + 2 * PADDING, 24 + LINE * notes.len() as i32);
        let (width, height, inside) = match figure.kind {
            Kind::Pin => (0, 0, None),
            Kind::Tag => (text + PADDING, 16, None),
            Kind::ScopeFrame | Kind::ControlFrame => {
                let inside = picture(std::mem::take(&mut figure.inside));
                // The wires that enter pass to the right of the title.
                let first = inside.entries.iter().map(|entry| entry.0).min();
                let left = first.map_or(PADDING, |first| (width - first).max(PADDING));
                let has_ports = inside.entries.iter().any(|entry| entry.1);
                let top = if first.is_some() && !has_ports { height - 16 } else { height + 4 };
                let below = if figure.kind == Kind::ScopeFrame && !inside.exits.is_empty() {
                    0
                } else {
                    PADDING
                };
                let size = (width.max(left + inside.width + PADDING), top + inside.height + below);
                (size.0, size.1, Some((inside, left, top)))
            }
            Kind::Operation | Kind::Scope | Kind::Port => {
                let outputs = labels.iter().map(|label| label.1 + PADDING).sum::<i32>();
                let outputs = if labels.len() > 1 { outputs } else { 0 };
                // There is room for one wire in the middle, with another on either side.
                let inputs = 2 * PADDING + PITCH * figure.inputs.len() as i32;
                (width.max(outputs).max(inputs), height, None)
            }
        };
        Self { figure, title, notes, labels, width, height, inside }
    }

    /// The line, under the outline, on which the label of each output is. A frame cannot move its
    /// outputs apart, so those that are close go on lines of their own.
    fn label_lines(&self) -> Vec<i32> {
        let mut lines = vec![0; self.labels.len()];
        if let Some((inside, ..)) = &self.inside {
            let mut order = Vec::from_iter((0..lines.len()).filter(|&x| self.labels[x].1 > 0));
            order.sort_by_key(|&output| inside.exits[output].0);
            for pair in order.windows(2) {
                let room = 2 * (inside.exits[pair[1]].0 - inside.exits[pair[0]].0);
                if room < self.labels[pair[0]].1 + self.labels[pair[1]].1 + PADDING {
                    lines[pair[1]] = 1 - lines[pair[0]];
                }
            }
        }
        lines
    }

    /// It with its labels, as the layout sees it.
    fn item(&self, row: usize) -> Item {
        let mut item = Item { row, inputs: vec![0; self.figure.inputs.len()], ..Item::default() };
        if let Some((inside, left, _)) = &self.inside {
            item.inputs = inside.entries.iter().map(|x| x.0 + left - self.width / 2).collect();
            item.outputs = inside.exits.iter().map(|x| x.0 + left - self.width / 2).collect();
        } else {
            item.slots = self.labels.iter().map(|label| label.1 + PADDING).collect();
            item.spread(0..self.labels.len());
        }
        let labelled = || self.labels.iter().zip(&item.outputs).filter(|x| x.0.1 > 0);
        item.width =
            labelled().fold(self.width, |width, (label, x)| width.max(2 * x.abs() + label.1));
        let lines = self.label_lines().into_iter().max().filter(|_| labelled().next().is_some());
        item.height = self.height + lines.map_or(0, |last| STEM + LINE * (last + 1));
        item
    }

    /// Spreads `hops`, which come from left to right, along its top. If the order of its operands
    /// matters and is another, each gets its number.
    fn receive(&self, item: &Item, hops: &mut [Hop], markup: &mut String) {
        let reach = (self.width / 2 - PADDING).max(0);
        let numbered = self.figure.ordered && !hops.is_sorted_by_key(|hop| hop.end);
        let (mut least, mut most) = (item.x - reach, item.x + reach);
        for hop in hops.iter_mut() {
            hop.to.0 = hop.from.0.max(least);
            least = hop.to.0 + PITCH;
        }
        for hop in hops.iter_mut().rev() {
            hop.to.0 = hop.to.0.min(most);
            most = hop.to.0 - PITCH;
            if let Some((_, input)) = hop.end.filter(|_| numbered) {
                Line::new(&(input + 1).to_string(), SMALL).write(
                    markup,
                    "note",
                    hop.to.0 + 7,
                    item.y - 3,
                );
            }
        }
    }

    fn write(&self, item: &Item, markup: &mut String) {
        let (Self { width, height, .. }, x, y) = (self, item.x - self.width / 2, item.y);
        let (class, radius) = match self.figure.kind {
            Kind::Operation => ("operation", 4),
            Kind::Scope => ("scope", 4),
            Kind::ScopeFrame => ("open", 8),
            Kind::ControlFrame => ("control", 8),
            Kind::Port => ("port", 12),
            Kind::Tag => ("tag", 8),
            Kind::Pin => ("", 0),
        };
        if *width > 0 {
            *markup += &format!(
                "<rect class='{class}' x='{x}' y='{y}' width='{width}' height='{height}' rx='{radius}'/>\n"
            );
        }
        let (anchor, mut text) =
            (self.inside.as_ref().map_or(item.x, |_| x + PADDING), String::new());
        match self.figure.kind {
            Kind::Tag => self.title.write(&mut text, "type", anchor, y + 12),
            _ => self.title.write(&mut text, "title", anchor, y + 16),
        }
        for (line, note) in (1..).zip(&self.notes) {
            note.write(&mut text, "note", anchor, y + 16 + LINE * line);
        }
        if let Some((inside, left, top)) = &self.inside {
            *markup += &format!("<g class='start'>\n{text}</g>\n");
            *markup += &format!("<g transform='translate({} {})'>\n", x + left, y + top);
            inside
                .entries
                .iter()
                .for_each(|&(x, ends)| wire(markup, &format!("M{x} {}V0", -top), ends));
            for (x, y) in inside.exits.iter().filter(|exit| exit.1 < height - top) {
                wire(markup, &format!("M{x} {y}V{}", height - top), false);
            }
            *markup += &inside.markup;
            *markup += "</g>\n";
        } else {
            *markup += &text;
        }
        for ((label, offset), line) in self.labels.iter().zip(&item.outputs).zip(self.label_lines())
        {
            let (x, top, bottom) = (item.x + offset, y + height, y + item.height);
            let stem = top + STEM + LINE * line;
            label.write(markup, "type", x, stem + SMALL);
            if label.1 > 0 {
                wire(markup, &format!("M{x} {top}V{stem}M{x} {}V{bottom}", stem + LINE), false);
            } else if top < bottom {
                wire(markup, &format!("M{x} {top}V{bottom}"), false);
            }
        }
    }
}
