//! Places items that are in rows, in the manner of Sugiyama: a wire gets a point in each row that it
//! passes, rows are ordered to cut crossings, and wires are then made straight where they can be.

use std::collections::{BTreeMap, HashMap};

use super::layering::End;

/// The space between neighbours in a row, of which a wire needs less.
const APART: i32 = 20;
const WIRES_APART: i32 = 12;

/// The least and the most space between rows. Wires that go far sideways get more.
const GAPS: [i32; 2] = [20, 90];

const SWEEPS: usize = 8;

/// Something to place. Distances across are from its centre.
#[derive(Default)]
pub(super) struct Item {
    pub(super) row: usize,
    pub(super) width: i32,
    pub(super) height: i32,
    pub(super) inputs: Vec<i32>,
    pub(super) outputs: Vec<i32>,
    /// The width of each output, if they may be put in any order.
    pub(super) slots: Vec<i32>,
    /// Its centre and its top, once it is placed.
    pub(super) x: i32,
    pub(super) y: i32,
}

/// The part of a wire from one row to the next. It goes straight down to `turn`, and then curves.
pub(super) struct Hop {
    pub(super) from: (i32, i32),
    pub(super) turn: i32,
    pub(super) to: (i32, i32),
    /// The input at which it ends, unless it goes on.
    pub(super) end: Option<End>,
}

struct Layout {
    /// The caller's items, and then the points of wires.
    items: Vec<Item>,
    real: usize,
    edges: Vec<(End, End)>,
    /// For each item, the edges from the row above, and those to the row below.
    touching: Vec<[Vec<usize>; 2]>,
    rows: Vec<Vec<usize>>,
}

/// Places `items`, from 0 both ways. Gives the hops of `links`, and the width and height of all.
pub(super) fn arrange(items: &mut Vec<Item>, links: &[(End, End)]) -> (Vec<Hop>, i32, i32) {
    let mut layout = Layout::new(std::mem::take(items), links);
    layout.order();
    layout.straighten();
    let placed = layout.stack();
    layout.items.truncate(layout.real);
    *items = layout.items;
    placed
}

impl Item {
    /// Lays its outputs side by side in this `order`.
    pub(super) fn spread(&mut self, order: impl IntoIterator<Item = usize>) {
        let mut left = -self.slots.iter().sum::<i32>() / 2;
        self.outputs.resize(self.slots.len(), 0);
        for output in order {
            self.outputs[output] = left + self.slots[output] / 2;
            left += self.slots[output];
        }
    }
}

impl Layout {
    fn new(mut items: Vec<Item>, links: &[(End, End)]) -> Self {
        let (real, mut edges, mut trunks) = (items.len(), Vec::new(), HashMap::new());
        for &(from, to) in links {
            // All the wires of one value share their points.
            let trunk: &mut Vec<End> = trunks.entry(from).or_insert_with(|| vec![from]);
            let span = items[to.0].row - items[from.0].row;
            while trunk.len() < span {
                let (row, point) = (items[from.0].row + trunk.len(), (items.len(), 0));
                items.push(Item { row, inputs: vec![0], outputs: vec![0], ..Item::default() });
                edges.push((trunk[trunk.len() - 1], point));
                trunk.push(point);
            }
            edges.push((trunk[span - 1], to));
        }
        let mut touching = vec![[Vec::new(), Vec::new()]; items.len()];
        for (index, (from, to)) in edges.iter().enumerate() {
            touching[to.0][0].push(index);
            touching[from.0][1].push(index);
        }
        let mut rows = vec![Vec::new(); items.iter().map(|item| item.row + 1).max().unwrap_or(0)];
        items.iter().enumerate().for_each(|(index, item)| rows[item.row].push(index));
        Self { items, real, edges, touching, rows }
    }

    /// Where the upper and the lower end of `edge` are.
    fn ends(&self, edge: usize) -> [i32; 2] {
        let ((from, output), (to, input)) = self.edges[edge];
        let (from, to) = (&self.items[from], &self.items[to]);
        [from.x + from.outputs[output], to.x + to.inputs[input]]
    }

    /// The least distance between the centres of neighbours.
    fn distance(&self, left: usize, right: usize) -> i32 {
        let widths = [left, right].map(|index| self.items[index].width);
        (widths[0] + widths[1] + 1) / 2 + if widths.contains(&0) { WIRES_APART } else { APART }
    }

    /// Puts the items of `row` side by side.
    fn pack(&mut self, row: usize) {
        for pair in self.rows[row].windows(2) {
            self.items[pair[1]].x = self.items[pair[0]].x + self.distance(pair[0], pair[1]);
        }
    }

    /// The mean of the far ends of `edges`, which go up if `side` is 0, in 256ths.
    fn pull(&self, edges: &[usize], side: usize) -> Option<i64> {
        let sum: i64 = edges.iter().map(|&edge| i64::from(self.ends(edge)[side])).sum();
        (256 * sum).checked_div(edges.len() as i64)
    }

    /// Sorts `row` by the row above if `side` is 0, and otherwise by the row below.
    fn sort(&mut self, row: usize, side: usize) {
        let pulls = self.rows[row].iter().map(|&x| (self.pull(&self.touching[x][side], side), x));
        let pulls = Vec::from_iter(pulls);
        // What has no wire on that side keeps its place.
        let mut moving = Vec::from_iter(pulls.iter().filter(|pull| pull.0.is_some()));
        moving.sort_by_key(|pull| pull.0);
        let places = self.rows[row].iter_mut().zip(&pulls).filter(|x| x.1.0.is_some());
        places.zip(moving).for_each(|((place, _), pull)| *place = pull.1);
        for place in (1..pulls.len()).chain((1..pulls.len()).rev()) {
            let (left, right) = (self.rows[row][place - 1], self.rows[row][place]);
            if self.gain(left, right, side) > 0 {
                self.rows[row].swap(place - 1, place);
            }
        }
        self.pack(row);
        if side == 1 {
            (0..pulls.len()).for_each(|place| self.sort_outputs(self.rows[row][place]));
        }
    }

    /// How many crossings go if neighbours change places, judged by a few wires of each. The wires
    /// on `side` decide, and the others break a tie.
    fn gain(&self, left: usize, right: usize, side: usize) -> i32 {
        let on = |side: usize| -> i32 {
            let far =
                |x: usize| self.touching[x][side].iter().take(8).map(move |&e| self.ends(e)[side]);
            far(left).flat_map(|a| far(right).map(move |b| (a - b).signum())).sum()
        };
        Some(on(side)).filter(|&gain| gain != 0).unwrap_or_else(|| on(1 - side))
    }

    fn sort_outputs(&mut self, item: usize) {
        if self.items[item].slots.len() > 1 {
            let mut edges = vec![Vec::new(); self.items[item].slots.len()];
            self.touching[item][1].iter().for_each(|&edge| edges[self.edges[edge].0.1].push(edge));
            let mut order = Vec::from_iter(0..edges.len());
            order.sort_by_cached_key(|&output| self.pull(&edges[output], 1));
            self.items[item].spread(order);
        }
    }

    fn crossings(&self) -> usize {
        let below = |row: &Vec<usize>| {
            let mut ends = Vec::from_iter(
                row.iter().flat_map(|&x| &self.touching[x][1]).map(|&e| self.ends(e)),
            );
            ends.sort_unstable();
            inversions(&mut Vec::from_iter(ends.into_iter().map(|ends| ends[1])))
        };
        self.rows.iter().map(below).sum()
    }

    /// Sweeps down and up, and keeps the order with the fewest crossings.
    fn order(&mut self) {
        let (count, mut best) = (self.rows.len(), None::<(usize, _, _)>);
        (0..count).for_each(|row| self.pack(row));
        for sweep in 0..SWEEPS {
            (0..count).for_each(|row| self.sort([row, count - 1 - row][sweep % 2], sweep % 2));
            let crossings = self.crossings();
            if best.as_ref().is_none_or(|&(fewest, ..)| crossings < fewest) {
                let outputs = self.items[..self.real].iter().map(|item| item.outputs.clone());
                best = Some((crossings, self.rows.clone(), Vec::from_iter(outputs)));
            }
        }
        if let Some((_, rows, outputs)) = best {
            self.rows = rows;
            self.items.iter_mut().zip(outputs).for_each(|(item, outputs)| item.outputs = outputs);
        }
    }

    /// Joins items into columns by edges that do not cross, and gives the first item of each one's.
    /// Within a column, those edges are then vertical.
    fn align(&mut self) -> Vec<usize> {
        let (mut columns, mut places) =
            (Vec::from_iter(0..self.items.len()), vec![0; self.items.len()]);
        self.rows.iter().flat_map(|row| row.iter().enumerate()).for_each(|(at, &x)| places[x] = at);
        self.items.iter_mut().for_each(|item| item.x = 0);
        for row in &self.rows {
            let mut edges = Vec::from_iter(row.iter().flat_map(|&x| &self.touching[x][1]).copied());
            // Long wires are kept straight first, and then the main path.
            edges.sort_by_key(|&edge| {
                let ((from, _), (to, _)) = self.edges[edge];
                let points = [from, to].map(|x| x >= self.real);
                (
                    points != [true; 2],
                    points,
                    self.touching[from][0].is_empty(),
                    self.touching[to][1].is_empty(),
                )
            });
            let mut chosen = BTreeMap::new();
            for edge in edges {
                let ((from, _), (to, _)) = self.edges[edge];
                let (upper, lower) = (places[from], places[to]);
                if chosen.range(..=upper).next_back().is_none_or(|(&a, &b)| a < upper && b < lower)
                    && chosen.range(upper..).next().is_none_or(|(_, &b)| b > lower)
                {
                    chosen.insert(upper, lower);
                    let ends = self.ends(edge);
                    (columns[to], self.items[to].x) = (columns[from], ends[0] - ends[1]);
                }
            }
        }
        columns
    }

    /// Gives each item its `x`.
    fn straighten(&mut self) {
        let (columns, count) = (self.align(), self.items.len());
        // For each column: those on its left and right with their least distances, and where each
        // edge to another column would like it to be.
        let (mut beside, mut wishes) =
            (vec![[Vec::new(), Vec::new()]; count], vec![Vec::new(); count]);
        for pair in self.rows.iter().flat_map(|row| row.windows(2)) {
            let least =
                self.distance(pair[0], pair[1]) + self.items[pair[0]].x - self.items[pair[1]].x;
            beside[columns[pair[1]]][0].push((columns[pair[0]], least));
            beside[columns[pair[0]]][1].push((columns[pair[1]], least));
        }
        for (edge, (from, to)) in self.edges.iter().enumerate() {
            let (upper, lower, ends) = (columns[from.0], columns[to.0], self.ends(edge));
            if upper != lower {
                wishes[lower].push((upper, ends[0] - ends[1]));
                wishes[upper].push((lower, ends[1] - ends[0]));
            }
        }
        let mut waiting = Vec::from_iter(beside.iter().map(|sides| sides[0].len()));
        let mut order = Vec::from_iter((0..count).filter(|&x| columns[x] == x && waiting[x] == 0));
        for next in 0..count {
            for &(right, _) in order.get(next).map_or(&[][..], |&column| &beside[column][1]) {
                waiting[right] -= 1;
                order.extend((waiting[right] == 0).then_some(right));
            }
        }
        let least = |at: &[i32], x: usize| beside[x][0].iter().map(|&(y, d)| at[y] + d).max();
        let most = |at: &[i32], x: usize| beside[x][1].iter().map(|&(y, d)| at[y] - d).min();
        // Columns start halfway between all to the left and all to the right.
        let (mut low, mut high) = (vec![0; count], vec![0; count]);
        order.iter().for_each(|&x| low[x] = least(&low, x).unwrap_or(0));
        order.iter().rev().for_each(|&x| high[x] = most(&high, x).unwrap_or(0));
        let mut at = Vec::from_iter(low.iter().zip(high).map(|(low, high)| (low + high) >> 1));
        for &x in (0..SWEEPS).flat_map(|_| order.iter().chain(order.iter().rev())) {
            let mut wanted = Vec::from_iter(wishes[x].iter().map(|&(y, shift)| at[y] + shift));
            wanted.sort_unstable();
            let medians =
                wanted.iter().take(wanted.len() / 2 + 1).skip(wanted.len().saturating_sub(1) / 2);
            let best = medians.copied().min_by_key(|wish| wish.abs_diff(at[x])).unwrap_or(0);
            at[x] = best.max(least(&at, x).unwrap_or(best)).min(most(&at, x).unwrap_or(i32::MAX));
        }
        self.items.iter_mut().zip(columns).for_each(|(item, column)| item.x += at[column]);
    }

    /// Gives each item its `y`, and moves all to start at 0.
    fn stack(&mut self) -> (Vec<Hop>, i32, i32) {
        let left = self.items.iter().map(|item| item.x - item.width / 2).min().unwrap_or(0);
        self.items.iter_mut().for_each(|item| item.x -= left);
        let (mut hops, mut top, mut turn) = (Vec::new(), 0, 0);
        for row in self.rows.iter().filter(|row| !row.is_empty()) {
            row.iter().for_each(|&x| self.items[x].y = top);
            turn = top + row.iter().map(|&x| self.items[x].height).max().unwrap_or(0);
            let edges = || row.iter().flat_map(|&x| &self.touching[x][1]);
            let sideways = edges().map(|&edge| self.ends(edge)).map(|[a, b]| (a - b).abs()).max();
            top = turn + (GAPS[0] + sideways.unwrap_or(0) / 7).min(GAPS[1]);
            hops.extend(edges().map(|&edge| {
                let (((from, _), to), [a, b]) = (self.edges[edge], self.ends(edge));
                let from = (a, self.items[from].y + self.items[from].height);
                Hop { from, turn, to: (b, top), end: (to.0 < self.real).then_some(to) }
            }));
        }
        (hops, self.items.iter().map(|item| item.x + item.width / 2).max().unwrap_or(0), turn)
    }
}

/// Sorts `values`, and counts the pairs that were out of order.
fn inversions(values: &mut [i32]) -> usize {
    if values.len() < 2 {
        return 0;
    }
    let (first, second) = values.split_at_mut(values.len() / 2);
    let within = inversions(first) + inversions(second);
    let across: usize = first.iter().map(|a| second.partition_point(|b| b < a)).sum();
    values.sort();
    within + across
}
