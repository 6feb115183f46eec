//! The operations that exist for the sake of axis names.

use std::panic::Location;

use lawgrad_ir::{AxisNames, Error, Result, Term, code, refuse};
use lawgrad_shape::{Symbol, normalize_axis};

use crate::{
    NamedSizes, Value,
    arguments::{Axis, GivenAxis},
    naming::union,
    recording::Trace,
    vocabulary::{einsum::einsum, shaping},
};

type Names = Vec<Option<Symbol>>;

fn name(text: &str) -> Result<Option<Symbol>> {
    AxisNames::name(text).map(Some)
}

impl Value {
    /// Records the operation `operation` of this value and `others`, whose `body` gets this value's
    /// names and changes them to those of its result.
    #[track_caller]
    fn renaming(
        self,
        operation: &str,
        others: &[Value],
        body: impl for<'t> FnOnce(&'t Trace, Term<'t>, &mut Names) -> Result<Term<'t>>,
    ) -> Self {
        Trace::within(Location::caller(), |trace| {
            let mut names = trace.names(self).list(trace.term(self).rank());
            let result = trace.builder.status().and_then(|()| {
                let result = body(trace, trace.operand_term(self), &mut names);
                let result = trace.builder.take_error().map_or(result, Err);
                let types = [self].into_iter().chain(others.iter().copied()).map(|x| trace.ty(x));
                result
                    .and_then(|term| Ok((term, AxisNames::new(names)?)))
                    .map_err(|e| e.within(operation, types))
            });
            let (term, names) =
                result.unwrap_or_else(|error| (trace.builder.fail(error), AxisNames::NONE));
            trace.named(term, names)
        })
    }

    /// The same elements, with one of `names` for each axis. `"_"` leaves an axis without.
    #[track_caller]
    pub fn named<const N: usize>(self, names: [&str; N]) -> Self {
        self.renaming("named", &[], |_, x, own| {
            if own.len() != N {
                refuse!(
                    AXIS_NAME,
                    "named needs a name for each of {} axes, but got {N}",
                    own.len()
                );
            }
            *own = names
                .map(|text| if text == "_" { Ok(None) } else { name(text) })
                .into_iter()
                .collect::<Result<_>>()?;
            Ok(x)
        })
    }

    /// The same elements, with no names.
    #[track_caller]
    pub fn unnamed(self) -> Self {
        Trace::within(Location::caller(), |trace| trace.value(trace.term(self)))
    }

    /// The same elements, with `axis` called `new`.
    #[track_caller]
    pub fn rename(self, axis: impl Axis, new: &str) -> Self {
        self.renaming("rename", &[], |trace, x, names| {
            let axis = normalize_axis(trace.position(self, axis.given()), names.len())?;
            names[axis] = name(new)?;
            Ok(x)
        })
    }

    /// `axis` as several, with these names and sizes, the first outermost. One size may be -1:
    /// `x.split_axis("width", (("head", 8), ("depth", -1)))`.
    #[track_caller]
    pub fn split_axis(self, axis: impl Axis, parts: impl NamedSizes<Value>) -> Self {
        self.renaming("split_axis", &[], |trace, x, names| {
            let axis = normalize_axis(trace.position(self, axis.given()), names.len())?;
            let (new, sizes): (Vec<_>, Vec<_>) = parts.resolve(trace).into_iter().unzip();
            names.splice(axis..=axis, new.into_iter().map(name).collect::<Result<Names>>()?);
            shaping::unflatten(x, axis as isize, &sizes)
        })
    }

    /// The axes called `parts` as one called `new`, the first outermost. It lies where the leftmost
    /// of them did.
    #[track_caller]
    pub fn merge_axes<const N: usize>(self, parts: [&str; N], new: &str) -> Self {
        self.renaming("merge_axes", &[], |trace, x, names| {
            let parts = parts.map(|part| trace.position(self, GivenAxis::Name(part)));
            let Some(&first) = parts.iter().min() else {
                refuse!(AXIS_NAME, "merge_axes needs an axis to merge");
            };
            let later = (first..x.rank() as isize).filter(|axis| !parts.contains(axis));
            let order: Vec<_> = (0..first).chain(parts).chain(later).collect();
            let merged =
                shaping::flatten(shaping::permute(x, &order)?, first, first + N as isize - 1)?;
            *names = order.iter().map(|&axis| names[axis as usize].clone()).collect();
            names.splice(first as usize..first as usize + N, [name(new)?]);
            Ok(merged)
        })
    }

    /// The products of these elements and those of `other`, summed over the axes called `summed`.
    /// Any other axis that the two share is a batch. Both have a name for every axis, and the result
    /// has what is left of this one's, and then of the other's.
    ///
    /// ```
    /// use lawgrad_ops::{trace, ty};
    ///
    /// let types = (ty("f32[batch: b, query: q, depth: 64]")?, ty("f32[depth: 64, key: k, batch: b]")?);
    /// let scores = trace(types, |(q, k)| q.contract(k, ["depth"]))?;
    /// assert_eq!(scores.signature().outputs[0].ty, ty("f32[batch: b, query: q, key: k]")?);
    /// # Ok::<(), lawgrad_ops::Error>(())
    /// ```
    #[track_caller]
    pub fn contract<const N: usize>(self, other: Value, summed: [&str; N]) -> Self {
        self.renaming("contract", &[other], |trace, x, names| {
            let terms = [x, trace.operand_term(other)];
            let types = [(self, terms[0]), (other, terms[1])]
                .map(|(x, term)| term.ty().with_names(trace.names(x)));
            if !types.iter().all(|ty| ty.names.covers(ty.shape.rank())) {
                refuse!(AXIS_NAME, "contract needs a name for every axis");
            }
            let all = union(&types)?;
            if let Some(unknown) = summed.iter().find(|&&x| all.iter().all(|name| name.name() != x))
            {
                let known = all.iter().map(Symbol::name).collect::<Vec<_>>().join(", ");
                let unknown = AxisNames::name(unknown)?;
                let rule = format_args!("no axis is called \"{unknown}\"; they are {known}");
                return Err(Error::new(code::AXIS_NAME, rule));
            }
            *names = all
                .iter()
                .filter(|name| !summed.contains(&name.name()))
                .cloned()
                .map(Some)
                .collect();
            let letters = |names: &[Option<Symbol>]| -> String {
                let places =
                    names.iter().flatten().filter_map(|name| all.iter().position(|x| x == name));
                places.filter_map(|place| ('A'..='Z').chain('a'..='z').nth(place)).collect()
            };
            let [left, right] = types.map(|ty| letters(&ty.names.list(ty.shape.rank())));
            einsum(&trace.builder, &format!("{left},{right}->{}", letters(names)), &terms)
        })
    }
}
