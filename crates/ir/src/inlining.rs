//! Records a finished program into a builder, at the sizes of the arguments that it is given there.

use std::collections::BTreeMap;

use lawgrad_shape::{Expr, Integer, Symbol, Verdict};
use smallvec::smallvec;

use crate::{
    Builder, Call, Control, Draft, Error, Extent, Op, Origin, Port, Primitive, Program, Result,
    Scope, Term, Terms, Type, code, refuse,
};

/// A user's chance to record something else for a node. It gets the node and its new operands.
type Replace<'a, 'b> = dyn Fn(Call<'_>, &[Term<'b>]) -> Option<Vec<Term<'b>>> + 'a;

/// How a program is changed as it is recorded again, inside its regions too. By default it is not.
#[derive(Clone, Default)]
pub struct Inlining<'a, 'b> {
    sizes: BTreeMap<Symbol, Expr>,
    quiet: bool,
    scope: Scope,
    replace: Option<&'a Replace<'a, 'b>>,
}

impl<'a, 'b> Inlining<'a, 'b> {
    /// Without the effects that no result needs, for a function that has run once already.
    pub fn quiet() -> Self {
        Self { quiet: true, ..Self::default() }
    }

    /// With what `replace` gives, if anything, in place of each node. The types must stay.
    pub fn replacing(replace: &'a Replace<'a, 'b>) -> Self {
        Self { replace: Some(replace), ..Self::default() }
    }

    /// The results of `region` on `arguments`, which have exactly its types.
    pub fn inline(
        &self,
        builder: &'b Builder,
        region: &Program,
        arguments: &[Term<'b>],
    ) -> Vec<Term<'b>> {
        let results =
            region.interpret(arguments.iter().copied(), |call, x| self.repeat(builder, call, x));
        results.unwrap_or_else(|error| vec![builder.fail(error); region.results().len()])
    }

    /// The results of one node of a program on `operands`, at its own line.
    pub fn repeat(
        &self,
        builder: &'b Builder,
        call: Call<'_>,
        operands: &[Term<'b>],
    ) -> Result<Terms<'b>> {
        let Origin { location, scope } = call.origin();
        let scope = match self.scope.path() {
            Some(_) => self.scope.enter(scope.path().unwrap_or_default())?,
            None => scope.clone(),
        };
        let results = builder
            .with_origin(Origin { location, scope }, || self.node(builder, call, operands))?;
        builder.status().map(|()| results)
    }

    /// The results of `program` on `arguments`, at the sizes that those give its symbols. Its
    /// requirements become the builder's, and its scopes lie inside the one that is open.
    pub fn call(
        mut self,
        builder: &'b Builder,
        program: &Program,
        arguments: &[Term<'b>],
    ) -> Vec<Term<'b>> {
        self.scope = builder.origin().scope;
        match builder.status().and_then(|()| self.bind(builder, program, arguments)) {
            Ok(arguments) => self.inline(builder, program, &arguments),
            Err(error) => vec![builder.fail(error); program.results().len()],
        }
    }

    /// Solves the symbols of `program`, and gives `arguments` in exactly the types that it takes.
    fn bind(
        &mut self,
        builder: &'b Builder,
        program: &Program,
        arguments: &[Term<'b>],
    ) -> Result<Vec<Term<'b>>> {
        let ports: Vec<&Port> = program.signature().arguments().map(|port| port.1).collect();
        if ports.len() != arguments.len() {
            let (wanted, given) = (ports.len(), arguments.len());
            refuse!(TREE_MISMATCH, "the program needs {wanted} arguments, but got {given}");
        }
        let given: Vec<Type> = arguments.iter().map(|x| x.ty()).collect();
        let misfit = |index: usize| {
            let rule = "a call needs each argument to have its declared type";
            let (Port { name, ty }, given) = (ports[index], &given[index]);
            let label = format!("input {name}");
            Error::new(code::ARGUMENT_TYPE, rule)
                .note(label.trim_end(), format_args!("{given}, declared {ty}"))
        };
        let mut axes = Vec::new();
        for (index, (port, given)) in ports.iter().zip(&given).enumerate() {
            if (port.ty.dtype, port.ty.shape.rank()) != (given.dtype, given.shape.rank()) {
                return Err(misfit(index));
            }
            axes.extend(port.ty.shape.dims().iter().zip(given.shape.dims()));
        }
        self.sizes = solve(builder, axes)?;
        for requirement in program.signature().requirements.iter() {
            let requirement = requirement.substitute(|symbol| self.sizes.get(symbol).cloned())?;
            builder.require(|known| known.require(requirement))?;
        }
        let conform = |(index, &argument): (usize, &Term<'b>)| {
            let declared = &ports[index].ty.shape;
            let solved =
                declared.dims().iter().flat_map(Expr::symbols).all(|x| self.sizes.contains_key(&x));
            let shape = declared.substitute(|symbol| self.sizes.get(symbol).cloned())?;
            argument.conform(&shape).filter(|_| solved).ok_or_else(|| misfit(index))
        };
        arguments.iter().enumerate().map(conform).collect()
    }

    fn node(&self, builder: &'b Builder, call: Call<'_>, x: &[Term<'b>]) -> Result<Terms<'b>> {
        let size = |symbol: &Symbol| self.sizes.get(symbol).cloned();
        let declared = |ty: &Type| ty.substitute(size);
        if let Some(results) = self.replace.and_then(|replace| replace(call, x)) {
            let wanted = call.result_types().map(declared).collect::<Result<Vec<_>>>()?;
            let given: Vec<_> = results.iter().map(|y| y.ty()).collect();
            if given != wanted {
                let rule = format_args!("a rewrite of {} needs to keep its types", call.name());
                let error =
                    Error::new(code::CUSTOM_RULE, rule).note("before", format!("{wanted:?}"));
                return Err(error.note("after", format!("{given:?}")));
            }
            return Ok(results.into());
        }
        let primitive = match call.op() {
            Op::Constant(tensor) => return Ok(smallvec![builder.constant(tensor.clone())]),
            Op::Apply(Primitive::Effect(_)) if self.quiet => return Ok(smallvec![x[0]]),
            Op::Apply(primitive @ Primitive::Custom(_)) if self.quiet => {
                let effects = builder.effects.borrow().len();
                let results = builder.apply(primitive.clone(), x);
                builder.effects.borrow_mut().truncate(effects);
                return Ok(results);
            }
            Op::Apply(Primitive::Control(control)) if self.changes(control) => {
                let drafts = control.regions.iter().map(|region| self.draft(builder, region));
                let drafts = drafts.collect::<Result<Vec<_>>>()?;
                let (regions, captures) = builder.enclose(&drafts, Extent::Whole);
                let control = Primitive::Control(Control { kind: control.kind, regions });
                return Ok(builder.apply(control, &[x, &captures].concat()));
            }
            Op::Apply(primitive) if self.sizes.is_empty() => primitive.clone(),
            Op::Apply(Primitive::Size(value, dtype)) => {
                return Ok(smallvec![builder.size(value.substitute(size)?, *dtype)]);
            }
            Op::Apply(primitive) => primitive.map_sizes(|value| value.substitute(size))?,
            Op::Input => unreachable!("an input is not a call"),
        };
        Ok(builder.apply(primitive, x))
    }

    /// With these `sizes` for the symbols.
    pub(crate) fn at(sizes: BTreeMap<Symbol, Expr>) -> Self {
        Self { sizes, ..Self::default() }
    }

    /// `region`, recorded again as a draft.
    pub(crate) fn draft(&self, builder: &'b Builder, region: &Program) -> Result<Draft<'b>> {
        let types = region.argument_types().map(|ty| ty.substitute(|x| self.sizes.get(x).cloned()));
        Ok(builder.draft(types.collect::<Result<_>>()?, |x| self.inline(builder, region, x)))
    }

    fn changes(&self, control: &Control) -> bool {
        let renames = self.sizes.iter().any(|(symbol, size)| size.as_symbol() != Some(symbol));
        let scopes = self.scope.path().is_some();
        renames || scopes || self.replace.is_some() || (self.quiet && control.has_effect())
    }
}

/// Sizes for the symbols on the left of each pair, which may make it equal to the right. One that
/// comes out of a formula is required not to be negative.
fn solve(builder: &Builder, mut axes: Vec<(&Expr, &Expr)>) -> Result<BTreeMap<Symbol, Expr>> {
    let mut sizes = BTreeMap::new();
    // A symbol that stands alone is trusted first; one inside a formula may need the others.
    axes.sort_by_key(|(declared, _)| declared.as_symbol().is_none());
    let mut solved = true;
    while std::mem::take(&mut solved) {
        for &(declared, given) in &axes {
            let mut open = declared.symbols().into_iter().filter(|x| !sizes.contains_key(x));
            let (Some(unknown), None) = (open.next(), open.next()) else { continue };
            // The size is taken for a line in the unknown. The caller checks the answer.
            let at =
                |value: Expr| declared.substitute(|x| Some(sizes.get(x).unwrap_or(&value).clone()));
            let (Ok(intercept), Ok(next)) = (at(Expr::ZERO), at(Expr::ONE)) else { continue };
            let (rise, slope) = (given.try_sub(&intercept)?, next.try_sub(&intercept)?);
            let is_size = |size: &Expr| {
                declared.as_symbol().is_some()
                    || builder.require(|known| known.require_at_most(&Expr::ZERO, size))
            };
            if let Some(size) = rise.exact_div(&slope).filter(|x| !slope.is_zero() && is_size(x)) {
                sizes.insert(unknown, size);
                solved = true;
            }
        }
    }
    Ok(sizes)
}

impl Term<'_> {
    /// This term in `shape`, if the builder's requirements prove each size to be the same.
    pub fn conform(self, shape: &lawgrad_shape::Shape<Expr>) -> Option<Self> {
        let own = self.shape();
        if own == *shape {
            return Some(self);
        }
        let equal = |(a, b): (&Expr, &Expr)| {
            self.builder.require(|known| a.equals(b, known)) == Verdict::Proved
        };
        let same = own.rank() == shape.rank() && own.dims().iter().zip(shape.dims()).all(equal);
        same.then(|| self.reshape(shape.clone()))
    }
}
