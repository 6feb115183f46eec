//! How axis names pass through operations.
//!
//! Names belong to a [`Value`], and not to the graph: an operation turns them into positions and
//! views as it is recorded, so they cost nothing when it runs.

use lawgrad_ir::{AxisNames, Error, Primitive, Result, Term, Type, code};
use lawgrad_shape::{Dims, Expr, Permutation, Shape, Symbol, normalize_axis};

use crate::{
    Value,
    arguments::{AxisRequest, Given, GivenAxis, Pick},
    recording::Trace,
};

/// What an operation does with the names of its operands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Flow {
    /// The result has the first operand's, apart from axes that it removes, adds or keeps at size 1.
    #[default]
    Follows,
    /// The same, after the other operands have put the names that they share with it in its order.
    Joined,
    /// As `Joined`, but the last operand broadcasts to the part of the first that it is written to.
    Writes,
    /// Queries, keys, values and a mask, which all broadcast. The result ends as the values do.
    Attends,
    /// As `Joined`, but the result has the names of the indices where those have any.
    Gathers,
    /// Logits, whose classes are on the axis that their labels do not name, and a loss for each label.
    Labelled,
    /// The operands broadcast: by name if all are fully named, and otherwise by position.
    Broadcast,
    /// The result is a permutation.
    Moves,
    /// The axes from the first one given to the last give way to others, those of the indices.
    Replaces,
    /// The first axes stay.
    Leading,
    /// Subscripts choose the axes.
    Picks,
    /// A matmul.
    Product,
    /// The result has none.
    Unnamed,
}

type Names = Vec<Option<Symbol>>;

/// The names of the operation being recorded.
#[derive(Debug)]
pub(crate) struct Lineup {
    flow: Flow,
    /// The types of its operands, as they were given.
    pub(crate) operands: Vec<Type>,
    /// What its axis arguments refer to, and its result starts from.
    names: Names,
    by_name: bool,
    /// The operands that broadcast, each with the axes that it has to meet.
    targets: Vec<(Value, Names)>,
    /// Its axis arguments, and whether they are kept at size 1.
    axes: Dims<isize>,
    keeps: bool,
    /// The index of the first variable that it makes.
    first: usize,
}

fn names_of(ty: &Type) -> Names {
    ty.names.list(ty.shape.rank())
}

fn conflict(rule: std::fmt::Arguments<'_>, operands: &[Type]) -> Error {
    Error::new(code::AXIS_CONFLICT, rule).with_operands(operands)
}

/// Each name of `operands` once, from the left. One name has one size.
pub(crate) fn union(operands: &[Type]) -> Result<Vec<Symbol>> {
    let mut seen: Vec<(&Symbol, &Expr)> = Vec::new();
    for ty in operands {
        let named = ty.shape.dims().iter().enumerate();
        for (name, size) in named.filter_map(|(axis, size)| Some((ty.names.get(axis)?, size))) {
            match seen.iter().find(|known| known.0 == name) {
                Some(&(_, known)) if known != size => {
                    let rule =
                        format_args!("axis {name} needs one size, but has {known} and {size}");
                    return Err(conflict(rule, operands));
                }
                Some(_) => {}
                None => seen.push((name, size)),
            }
        }
    }
    Ok(seen.into_iter().map(|entry| entry.0.clone()).collect())
}

/// `lists`, aligned at their ends. Two names at one position are an error about `operands`.
fn overlay(lists: impl Iterator<Item = Names>, operands: &[Type]) -> Result<Names> {
    let mut all = Names::new();
    for list in lists {
        all.splice(..0, vec![None; list.len().saturating_sub(all.len())]);
        for (known, name) in all.iter_mut().rev().zip(list.into_iter().rev()) {
            if let (Some(known), Some(name)) = (&known, &name)
                && known != name
            {
                let rule = format_args!("axes line up by position here, but {known} meets {name}");
                return Err(conflict(rule, operands));
            }
            *known = known.take().or(name);
        }
    }
    Ok(all)
}

/// The order in which the axes called `own` agree with those called `model`, as far as they can.
fn order_like(own: &Names, model: &Names) -> Vec<usize> {
    let place = |axis: usize| model.iter().position(|name| name.is_some() && *name == own[axis]);
    let (mut shared, others): (Vec<_>, Vec<_>) = (0..own.len()).partition(|&x| place(x).is_some());
    // At one rank a shared axis takes the model's position, and otherwise only its order.
    let slots: Vec<_> = match own.len() == model.len() {
        true => shared.iter().filter_map(|&axis| place(axis)).collect(),
        false => shared.clone(),
    };
    shared.sort_by_key(|&axis| place(axis));
    let (mut shared, mut others) = (shared.into_iter(), others.into_iter());
    let next = |slot| if slots.contains(&slot) { shared.next() } else { others.next() };
    (0..own.len()).filter_map(next).collect()
}

/// `own`, after as many new axes as it takes to have the rank of `model`.
fn widened(own: Names, model: &Names) -> Names {
    [vec![None; model.len().saturating_sub(own.len())], own].concat()
}

/// The names of an operand of type `ty`, once it has been arranged to meet `target`.
fn meeting(ty: &Type, target: &Names) -> Names {
    let own = widened(names_of(ty), target);
    order_like(&own, target).into_iter().map(|axis| own[axis].clone()).collect()
}

/// What the keys, the values and the mask of an attention have to meet.
fn attention_targets(queries: Names, keys: &Type) -> [Names; 3] {
    let (keys, mut scores) = (meeting(keys, &queries), queries.clone());
    if let ([.., query, last], [.., key, _]) = (&mut scores[..], &keys[..]) {
        // A name that the queries and the keys share does not say which of them a mask means.
        *last = key.clone().filter(|_| query != key);
        query.take_if(|query| Some(&*query) == key.as_ref());
    }
    [queries, keys, scores]
}

fn permuted<'t>(term: Term<'t>, order: &[usize]) -> Term<'t> {
    let axes: Vec<_> = order.iter().map(|&axis| axis as isize).collect();
    term.attempt(|shape| Ok(term.permute(Permutation::new(&axes, shape.rank())?)))
}

impl Lineup {
    fn new(flow: Flow, given: &[Given<'_>], operands: Vec<Type>, first: usize) -> Result<Self> {
        let by_name =
            flow == Flow::Broadcast && operands.iter().all(|x| x.names.covers(x.shape.rank()));
        let names = match flow {
            Flow::Broadcast if by_name => union(&operands)?.into_iter().map(Some).collect(),
            Flow::Broadcast => {
                union(&operands).and(overlay(operands.iter().map(names_of), &operands))?
            }
            Flow::Labelled => {
                let [mut logits, labels] =
                    [0, 1].map(|x| operands.get(x).map(names_of).unwrap_or_default());
                let others =
                    Vec::from_iter((0..logits.len()).filter(|&x| !labels.contains(&logits[x])));
                if let ([classes], true) = (&others[..], labels.iter().all(Option::is_some)) {
                    let name = logits.remove(*classes);
                    logits.insert(logits.len().min(1), name);
                }
                logits
            }
            _ => operands.first().map(names_of).unwrap_or_default(),
        };
        let targets = match flow {
            Flow::Writes => vec![(given[given.len() - 1], names.clone())],
            Flow::Attends => given[1..]
                .iter()
                .copied()
                .zip(attention_targets(names.clone(), &operands[1]))
                .collect(),
            _ => Vec::new(),
        };
        let targets =
            Vec::from_iter(targets.into_iter().filter_map(|(given, target)| match given {
                Given::Value(value) => Some((value, target)),
                _ => None,
            }));
        Ok(Self { flow, operands, names, by_name, targets, axes: Dims::new(), keeps: false, first })
    }

    /// The `term` of an operand whose axes are called `own`, with them where the operation expects them.
    pub(crate) fn arrange<'t>(&self, value: Value, term: Term<'t>, own: &AxisNames) -> Term<'t> {
        let own = own.list(term.rank());
        if let Some((_, target)) = self.targets.iter().find(|entry| entry.0.0 == value.0) {
            let order = order_like(&widened(own, target), target);
            let wide = || (term.rank()..order.len()).fold(term, |term, _| term.unsqueeze(0));
            return if order.is_sorted() { term } else { permuted(wide(), &order) };
        }
        if matches!(self.flow, Flow::Joined | Flow::Gathers | Flow::Labelled) {
            return permuted(term, &order_like(&own, &self.names));
        }
        if !self.by_name || own.is_empty() {
            return term;
        }
        let places = self.names.iter().map(|name| own.iter().position(|own| own == name));
        let places: Vec<_> = places.skip_while(Option::is_none).collect();
        let ordered = permuted(term, &Vec::from_iter(places.iter().flatten().copied()));
        if places.len() == own.len() {
            return ordered;
        }
        term.attempt(|shape| {
            let size =
                |place: &Option<usize>| place.map_or(Expr::ONE, |at| shape.dims()[at].clone());
            Ok(ordered.reshape(Shape::new(&Vec::from_iter(places.iter().map(size)))?))
        })
    }

    /// The names of `result`.
    pub(crate) fn names_of(&self, result: Term<'_>) -> Result<AxisNames> {
        let (mut names, rank) = (self.names.clone(), result.rank());
        let given = self.axes.iter().filter_map(|&axis| normalize_axis(axis, names.len()).ok());
        let mut given: Vec<_> = given.collect();
        given.sort_unstable();
        let second = self.operands.get(1).map(names_of).unwrap_or_default();
        match self.flow {
            Flow::Gathers if second.iter().any(Option::is_some) && second.len() == names.len() => {
                let order = order_like(&second, &self.names);
                for (name, axis) in names.iter_mut().zip(order) {
                    *name = second[axis].clone().or(name.take());
                }
            }
            Flow::Follows | Flow::Joined | Flow::Writes | Flow::Gathers => match self.axes[..] {
                _ if rank == names.len() => {
                    given.into_iter().filter(|_| self.keeps).for_each(|axis| names[axis] = None);
                }
                _ if rank + given.len() == names.len() => {
                    given.into_iter().rev().for_each(|axis| _ = names.remove(axis));
                }
                [axis] if rank == names.len() + 1 => {
                    names.insert(normalize_axis(axis, rank)?, None)
                }
                _ => names.clear(),
            },
            Flow::Broadcast => _ = names.splice(..0, vec![None; rank.saturating_sub(names.len())]),
            Flow::Attends => {
                let mut values = meeting(&self.operands[2], &meeting(&self.operands[1], &names));
                names.pop();
                names.extend(values.pop());
                names.splice(..0, vec![None; rank.saturating_sub(names.len())]);
            }
            Flow::Moves => {
                let graph = result.builder().graph();
                let maker = result
                    .var()
                    .filter(|var| var.index() >= self.first)
                    .map(|var| graph.node_of(var));
                if let Some(Primitive::Permute(order)) = maker.and_then(|node| node.primitive()) {
                    names = order.apply(&names)?.into_vec();
                }
            }
            Flow::Replaces => {
                if let (Some(&first), Some(&last)) = (given.first(), given.last()) {
                    let count = (rank + last + 1 - first).saturating_sub(names.len());
                    names.splice(
                        first..=last,
                        (0..count).map(|axis| second.get(axis).cloned().flatten()),
                    );
                }
            }
            Flow::Labelled if rank > 0 && names.len() > 1 => _ = names.remove(1),
            Flow::Labelled | Flow::Leading | Flow::Picks => {}
            Flow::Product => {
                let (mut left, mut right) = (names, second);
                left.pop();
                let column = (right.len() > 1).then(|| right.pop().flatten());
                right.pop();
                let row = left.pop();
                names = overlay([left, right].into_iter(), &self.operands)?;
                names.extend(row.into_iter().chain(column));
            }
            Flow::Unnamed => names.clear(),
        }
        names.truncate(rank);
        // An axis that would repeat a name, as in `x.matmul(x.t())`, has none.
        let fresh =
            |axis: usize| names[axis].clone().filter(|_| !names[..axis].contains(&names[axis]));
        AxisNames::new((0..names.len()).map(fresh))
    }
}

impl Trace {
    /// Starts an operation of this `flow` on `operands`, if any of them has names.
    pub(crate) fn line_up(&self, flow: Flow, operands: &[Given<'_>]) {
        if !self.has_names() {
            return;
        }
        let types = operands.iter().filter_map(|given| match *given {
            Given::Value(value) => {
                Some(self.operand_term(value).ty().with_names(self.names(value)))
            }
            Given::Tensor(tensor) => Some(tensor.ty()),
            Given::Number(_) | Given::Dim(_) => None,
        });
        let types: Vec<_> = types.collect();
        if types.iter().any(|ty| !ty.names.is_empty()) {
            let first = self.builder.graph().var_count();
            let lineup =
                Lineup::new(flow, operands, types, first).map_err(|error| self.builder.fail(error));
            self.lineup.replace(lineup.ok());
        }
    }

    /// The position of an axis argument of the current operation.
    #[inline]
    pub(crate) fn axis(&self, axis: GivenAxis<'_>) -> isize {
        let mut lineup = self.lineup.borrow_mut();
        let position = match axis {
            GivenAxis::Position(position) => position,
            GivenAxis::Name(name) => {
                self.find(name, lineup.as_ref().and_then(|x| x.operands.first()))
            }
        };
        lineup.iter_mut().for_each(|lineup| lineup.axes.push(position));
        position
    }

    /// The position of an axis of `value`.
    pub(crate) fn position(&self, value: Value, axis: GivenAxis<'_>) -> isize {
        match axis {
            GivenAxis::Position(position) => position,
            GivenAxis::Name(name) => self.find(name, Some(&self.ty(value))),
        }
    }

    /// The position of the axis called `name` in `ty`. If there is none, the trace fails.
    fn find(&self, name: &str, ty: Option<&Type>) -> isize {
        let found = ty.and_then(|ty| ty.names.find(name)).map(|axis| axis as isize);
        found.unwrap_or_else(|| {
            let names = ty.map(names_of).into_iter().flatten().flatten();
            let names = names.map(|name| name.to_string()).collect::<Vec<_>>().join(", ");
            let known = if names.is_empty() {
                "none has a name".into()
            } else {
                format!("they are {names}")
            };
            let name: String = name.chars().take(Symbol::MAX_LEN).collect();
            let error =
                Error::new(code::AXIS_NAME, format_args!("no axis is called {name:?}; {known}"));
            self.builder.fail(error.with_operands(ty));
            0
        })
    }

    /// `request`, an argument of the current operation, with a position for each name.
    pub(crate) fn axes(&self, mut request: AxisRequest) -> AxisRequest {
        if request.names.is_empty() && self.lineup.borrow().is_none() {
            return request;
        }
        let positions = request.listed.iter().flatten().map(|&axis| GivenAxis::Position(axis));
        let given = positions.chain(request.names.iter().map(|name| GivenAxis::Name(name)));
        let positions = given.map(|axis| self.axis(axis)).collect();
        request.listed = request.listed.and(Some(positions));
        if let Some(lineup) = &mut *self.lineup.borrow_mut() {
            lineup.keeps = request.keep;
            lineup
                .axes
                .extend((0..lineup.names.len() as isize).filter(|_| request.listed.is_none()));
        }
        request
    }

    /// Notes the axes that `picks`, the subscripts of the current operation, leave.
    pub(crate) fn subscripts(&self, picks: Vec<Pick<Expr>>) -> Vec<Pick<Expr>> {
        let mut lineup = self.lineup.borrow_mut();
        let names = lineup.as_mut().and_then(|lineup| match lineup.flow {
            Flow::Picks => Some(&mut lineup.names),
            _ => lineup.targets.first_mut().map(|entry| &mut entry.1),
        });
        if let Some(names) = names {
            let taken =
                picks.iter().filter(|pick| matches!(pick, Pick::Position(_) | Pick::Range(_)));
            let rest = names.len().saturating_sub(taken.count());
            let mut old = std::mem::take(names).into_iter();
            for pick in &picks {
                match pick {
                    Pick::Position(_) => _ = old.next(),
                    Pick::Range(_) => names.extend(old.next()),
                    Pick::NewAxis => names.push(None),
                    Pick::Rest => names.extend(old.by_ref().take(rest)),
                }
            }
            names.extend(old);
        }
        picks
    }

    /// `value` as a term of type `ty`, as far as names and requirements can make it one: a state, a
    /// carry or a derivative may come with its axes in another order.
    pub(crate) fn conformed(&self, value: Value, ty: &Type) -> Term<'_> {
        let term = self.ordered(value, ty);
        term.conform(&ty.shape).unwrap_or(term)
    }

    /// The term of `value`, with its named axes where `ty` has them.
    pub(crate) fn ordered(&self, value: Value, ty: &Type) -> Term<'_> {
        let (mut term, own) = (self.term(value), self.names(value));
        if !own.is_empty() && !ty.names.is_empty() && term.rank() == ty.shape.rank() {
            let (types, own) = ([ty.clone(), self.ty(value)], own.list(term.rank()));
            let order = order_like(&own, &names_of(ty));
            let ordered = order.iter().map(|&axis| own[axis].clone()).collect();
            term = match overlay([names_of(ty), ordered].into_iter(), &types) {
                Ok(_) => permuted(term, &order),
                Err(error) => self.builder.fail(error),
            };
        }
        term
    }
}
