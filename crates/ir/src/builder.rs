//! The one way to make a graph.

use std::{
    borrow::Cow,
    cell::{Cell, Ref, RefCell},
    collections::BTreeSet,
    mem,
    panic::Location,
    ptr,
};

use lawgrad_shape::{Expr, Requirements, Shape};
use lawgrad_storage::DType;
use lawgrad_tensor_core::HostTensor;
use smallvec::{SmallVec, smallvec};

use crate::{
    AxisNames, Error, Graph, Node, Number, Op, Origin, Port, Primitive, Program, Result, Scope,
    Signature, Term, Terms, Type, Var, code, refuse,
};

/// The most nodes in one graph.
pub const MAX_NODES: usize = 1 << 24;

/// Records typed nodes, and hands out [`Term`]s that record more.
///
/// The first error is kept, and [`finish`](Self::finish) returns it. From then on nothing is
/// recorded and every term is a stand-in, so code between needs no `?`.
#[derive(Debug)]
pub struct Builder {
    graph: RefCell<Graph>,
    requirements: RefCell<Requirements>,
    /// The state, the inputs and the outputs.
    ports: RefCell<[Vec<Bound>; 3]>,
    new_state: RefCell<Vec<Var>>,
    /// The first result of each node that has an effect, and belongs to no region.
    pub(crate) effects: RefCell<Vec<Var>>,
    error: RefCell<Option<Error>>,
    origin: RefCell<Origin>,
    /// The number of drafts being recorded.
    pub(crate) drafts: Cell<usize>,
    /// Whether it remakes a region, whose sizes are those of the program around it.
    pub(crate) in_region: Cell<bool>,
    /// Whether it remakes a program, whose state has been checked.
    remakes: Cell<bool>,
}

/// A port's name, its variable, and the names of its axes.
type Bound = (String, Var, AxisNames);

impl Default for Builder {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// A builder with nothing recorded.
    #[track_caller]
    pub fn new() -> Self {
        Self {
            graph: RefCell::default(),
            requirements: RefCell::default(),
            ports: RefCell::default(),
            new_state: RefCell::default(),
            error: RefCell::default(),
            effects: RefCell::default(),
            origin: RefCell::new(Origin { location: Location::caller(), scope: Scope::default() }),
            drafts: Cell::new(0),
            in_region: Cell::new(false),
            remakes: Cell::new(false),
        }
    }

    /// Gives `location` to the nodes and errors that follow, and returns the one before.
    pub fn locate(&self, location: &'static Location<'static>) -> &'static Location<'static> {
        mem::replace(&mut self.origin.borrow_mut().location, location)
    }

    /// Where the nodes and errors that follow come from.
    pub fn origin(&self) -> Origin {
        self.origin.borrow().clone()
    }

    /// Runs `body` with `origin` for the nodes and errors that it makes.
    pub fn with_origin<R>(&self, origin: Origin, body: impl FnOnce() -> R) -> R {
        let before = self.origin.replace(origin);
        let result = body();
        self.origin.replace(before);
        result
    }

    /// The effects recorded so far, in order, from number `first` on.
    pub fn effects(&self, first: usize) -> Vec<Term<'_>> {
        self.effects.borrow().iter().skip(first).map(|&var| self.term(var)).collect()
    }

    /// What has been recorded. Drop it before recording more.
    pub fn graph(&self) -> Ref<'_, Graph> {
        self.graph.borrow()
    }

    /// The first error, if there was one.
    pub fn status(&self) -> Result<()> {
        self.error.borrow().clone().map_or(Ok(()), Err)
    }

    /// Takes the first error away, so that the caller can [`fail`](Self::fail) with a better one.
    pub fn take_error(&self) -> Option<Error> {
        self.error.take()
    }

    /// Whether there has been an error.
    #[inline]
    pub fn has_failed(&self) -> bool {
        self.error.borrow().is_some()
    }

    /// Keeps `error` if it is the first, and returns a stand-in.
    #[cold]
    pub fn fail(&self, error: impl Into<Error>) -> Term<'_> {
        self.error.borrow_mut().get_or_insert_with(|| error.into().blaming(&self.origin()));
        Term { builder: self, var: None }
    }

    /// The term of `result`, or a stand-in after keeping its error.
    pub fn attempt<'b>(&'b self, result: impl FnOnce() -> Result<Term<'b>>) -> Term<'b> {
        result().unwrap_or_else(|error| self.fail(error))
    }

    /// Runs a shape rule, and keeps the bounds that it could not prove.
    pub fn require<R>(&self, rule: impl FnOnce(&mut Requirements) -> R) -> R {
        let mut requirements = self.requirements.take();
        let known = requirements.len();
        let result = rule(&mut requirements);
        requirements.drop_weaker(known);
        self.requirements.replace(requirements);
        result
    }

    /// The term for a variable of this builder's graph.
    pub fn term(&self, var: Var) -> Term<'_> {
        if var.index() >= self.graph().var_count() {
            return self.foreign();
        }
        Term { builder: self, var: Some(var) }
    }

    /// Fails because a value came from another trace.
    #[cold]
    pub fn foreign(&self) -> Term<'_> {
        self.fail(Error::new(
            code::FOREIGN_VALUE,
            "a value can be used only in the trace that made it",
        ))
    }

    /// The variable of `term`, unless it is a stand-in or, which is an error, of another builder.
    pub fn own(&self, term: Term<'_>) -> Option<Var> {
        if ptr::eq(term.builder, self) { term.var } else { self.foreign().var }
    }

    fn push(
        &self,
        op: Op,
        args: SmallVec<[Var; 4]>,
        types: impl IntoIterator<Item = Type>,
    ) -> Terms<'_> {
        let mut graph = self.graph.borrow_mut();
        if graph.nodes().len() == MAX_NODES {
            let rule = format_args!("a program can have at most {MAX_NODES} operations");
            return smallvec![self.fail(Error::new(code::TOO_MANY_NODES, rule))];
        }
        let node = graph.push(op, args, types.into_iter().map(Cow::Owned), self.origin());
        if node.has_effect() {
            self.effects.borrow_mut().push(node.result());
        }
        node.results().map(|var| Term { builder: self, var: Some(var) }).collect()
    }

    /// A value of type `ty` that no result may depend on, such as a tangent that will be transposed.
    pub fn placeholder(&self, ty: Type) -> Term<'_> {
        self.push(Op::Input, SmallVec::new(), [ty.with_names(AxisNames::NONE)])[0]
    }

    fn port<'b>(&self, kind: usize, name: &str, names: AxisNames, term: Term<'b>) -> Term<'b> {
        let port = self.own(term).map(|var| (name.to_owned(), var, names));
        self.ports.borrow_mut()[kind].extend(port);
        term
    }

    /// The next piece of state. [`update`](Self::update) gives the new values, in the same order.
    pub fn state(&self, name: &str, ty: Type) -> Term<'_> {
        self.port(0, name, ty.names.clone(), self.placeholder(ty))
    }

    /// The next input.
    pub fn input(&self, name: &str, ty: Type) -> Term<'_> {
        self.port(1, name, ty.names.clone(), self.placeholder(ty))
    }

    /// Makes `term` the next output.
    pub fn output(&self, name: &str, term: Term<'_>) {
        self.named_output(name, AxisNames::NONE, term);
    }

    /// Makes `term` the next output, with `names` for its axes.
    pub fn named_output(&self, name: &str, names: AxisNames, term: Term<'_>) {
        self.port(2, name, names, term);
    }

    /// Makes `term` the new value of the next piece of state. State without one is unchanged.
    pub fn update(&self, term: Term<'_>) {
        self.new_state.borrow_mut().extend(self.own(term));
    }

    /// A tensor that the program holds.
    pub fn constant(&self, tensor: HostTensor) -> Term<'_> {
        let ty = Type::of(&tensor);
        self.push(Op::Constant(tensor), SmallVec::new(), [ty])[0]
    }

    /// `value` as a scalar of `dtype`.
    pub fn number(&self, value: impl Into<Number>, dtype: DType) -> Term<'_> {
        self.attempt(|| Ok(self.apply(Primitive::Literal(value.into().to_scalar(dtype)?), &[])[0]))
    }

    /// `value` at every position of `shape`.
    pub fn full(&self, value: impl Into<Number>, dtype: DType, shape: Shape<Expr>) -> Term<'_> {
        self.number(value, dtype).broadcast(shape)
    }

    /// A size as a scalar of `dtype`.
    pub fn size(&self, size: Expr, dtype: DType) -> Term<'_> {
        match size.as_integer() {
            Some(value) => self.number(Number::Whole(value), dtype),
            None => self.apply(Primitive::Size(size, dtype), &[])[0],
        }
    }

    /// Records `primitive` of `operands`. After an error there is one result, a stand-in.
    pub fn apply(&self, primitive: Primitive, operands: &[Term<'_>]) -> Terms<'_> {
        let args: Option<SmallVec<[Var; 4]>> =
            operands.iter().map(|&term| self.own(term)).collect();
        let Some(args) = args.filter(|_| !self.has_failed()) else {
            return smallvec![Term { builder: self, var: None }];
        };
        let types = {
            let graph = self.graph();
            let types = args.iter().map(|&var| (graph.ty(var).dtype, &graph.ty(var).shape));
            self.require(|bounds| primitive.infer(&types.collect::<SmallVec<[_; 4]>>(), bounds))
        };
        match types {
            Ok(types) => self.push(Op::Apply(primitive), args, types),
            Err(error) => smallvec![self.fail(error)],
        }
    }

    /// What `node` of another graph does, on `operands`.
    pub fn repeat(&self, node: &Node, operands: &[Term<'_>]) -> Terms<'_> {
        match &node.op {
            Op::Apply(primitive) => self.apply(primitive.clone(), operands),
            Op::Constant(tensor) => smallvec![self.constant(tensor.clone())],
            Op::Input => smallvec![self.foreign()],
        }
    }

    /// Records `program` again, with its requirements and its results. A pass is one call of this.
    ///
    /// `argument` makes each argument from its index and type, by declaring one of some type. `copy`
    /// remakes each other node from its remade operands.
    pub fn rebuild<'b>(
        &'b self,
        program: &Program,
        mut argument: impl FnMut(usize, &Type, &dyn Fn(Type) -> Term<'b>) -> Term<'b>,
        mut copy: impl FnMut(&Node, &[Term<'b>]) -> Terms<'b>,
    ) {
        let Signature { state, inputs, outputs, requirements } = program.signature();
        self.requirements.replace(requirements.clone());
        self.in_region.set(program.in_region);
        self.remakes.set(true);
        let mut terms = vec![Term { builder: self, var: None }; program.graph().var_count()];
        for (index, (var, port)) in
            program.arguments().iter().zip(state.iter().chain(inputs)).enumerate()
        {
            let kind = usize::from(index >= state.len());
            let declare =
                |ty: Type| self.port(kind, &port.name, ty.names.clone(), self.placeholder(ty));
            terms[var.index()] = argument(index, &port.ty, &declare);
        }
        for node in program.graph().nodes().iter().filter(|node| !matches!(node.op, Op::Input)) {
            self.origin.replace(node.origin.clone());
            let operands: SmallVec<[_; 4]> =
                node.args.iter().map(|var| terms[var.index()]).collect();
            node.results()
                .zip(copy(node, &operands))
                .for_each(|(var, term)| terms[var.index()] = term);
        }
        let (updates, results) = program.results().split_at(state.len());
        updates.iter().for_each(|var| self.update(terms[var.index()]));
        results.iter().zip(outputs).for_each(|(var, port)| {
            self.named_output(&port.name, port.ty.names.clone(), terms[var.index()])
        });
    }

    /// The program, without the nodes that no result needs, or the first error.
    pub fn finish(&self) -> Result<Program> {
        self.status()?;
        self.assemble().map_err(|error| error.at(self.origin().location))
    }

    fn assemble(&self) -> Result<Program> {
        let (graph, [state, inputs, outputs]) = (self.graph(), &*self.ports.borrow());
        let mut results = self.new_state.borrow().clone();
        let Some(unchanged) = state.get(results.len()..) else {
            refuse!(STATE_TYPE, "a program can update only the state that it has");
        };
        results.extend(unchanged.iter().chain(outputs).map(|port| port.1));
        if results.is_empty() && !self.in_region.get() {
            refuse!(NO_OUTPUTS, "a program needs an output or some state, but has neither");
        }
        for (&(ref name, old, _), &new) in state.iter().zip(&results) {
            if graph.ty(old) != graph.ty(new)
                && graph.appended(old, new).is_none()
                && !self.remakes.get()
            {
                let which = if name.is_empty() { "it" } else { name };
                let rule = format_args!(
                    "state needs to keep its type or grow by append, but {which} does not"
                );
                let error = Error::new(code::STATE_TYPE, rule).note("before", graph.ty(old));
                return Err(error.note("after", graph.ty(new)).blaming(&graph.node_of(new).origin));
            }
        }
        let arguments: Vec<Var> = state.iter().chain(inputs).map(|port| port.1).collect();
        let effects = self.effects.borrow();
        let roots = arguments.iter().chain(&results).chain(&*effects);
        let needed = graph.needed(0, roots.copied());
        let (mut kept, mut renamed) =
            (Graph::with_capacity(needed.len()), vec![Var(0); graph.var_count()]);
        let (mut symbols, mut declared) = (BTreeSet::new(), 0);
        for index in needed {
            let node = &graph.nodes()[index];
            declared += usize::from(matches!(node.op, Op::Input));
            let copy = kept.copy(&graph, node, |var| renamed[var.index()]);
            node.results().zip(copy.results()).for_each(|(old, new)| renamed[old.index()] = new);
            node.add_symbols(&mut symbols);
        }
        if declared != arguments.len() {
            return Err(escaped());
        }
        let [state, inputs, outputs] = [state, inputs, outputs].map(|ports| {
            let port = |(name, var, names): &Bound| Port {
                name: name.clone(),
                ty: graph.ty(*var).clone().with_names(names.clone()),
            };
            ports.iter().map(port).collect()
        });
        let signature =
            Signature { state, inputs, outputs, requirements: self.requirements.borrow().clone() };
        let in_region = self.in_region.get();
        if !in_region {
            signature.check_determined(symbols)?;
        }
        let [arguments, results] =
            [arguments, results].map(|vars| vars.iter().map(|var| renamed[var.index()]).collect());
        Ok(Program { graph: kept.into(), signature, arguments, results, in_region })
    }
}

/// The error that a result depends on a placeholder that is not an argument.
pub fn escaped() -> Error {
    let rule = "a value made inside a loop, a branch or a transform can leave it only as a result";
    Error::new(code::FOREIGN_VALUE, rule)
}
