//! Branches, loops, and the other primitives that hold functions.

use std::fmt;

use lawgrad_shape::{Expr, Integer, MAX_RANK, Shape, Size};
use lawgrad_storage::DType;
use smallvec::SmallVec;

use crate::{
    Builder, Draft, Error, Extent, Primitive, Region, Result, Term, Type, code, refuse,
    typing::{Operand, Types, symbolic},
};

/// A primitive that holds functions. What they capture is among its operands, after all the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Control {
    /// What it does with them.
    pub kind: ControlKind,
    /// Two for a branch, and otherwise one.
    pub regions: SmallVec<[Region; 2]>,
}

/// What a [`Control`] does with its regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ControlKind {
    /// Of a `bool` scalar and arguments: the results of the first region if it is true, and
    /// otherwise of the second.
    Cond,
    /// Of a `bool` scalar, this many carries, and constants: the carries, once the flag is false.
    /// The region takes the carries and the constants, and gives the next carries and the next flag.
    While(usize),
    /// Of an empty `bool[0, steps]`, carries, sequences and constants: the last carries, and the
    /// stacked outputs of each step. The region takes the carries, one position of the first axis
    /// of each sequence, and the constants. It gives the next carries, and the step's outputs.
    Scan {
        /// The number of carries.
        carries: usize,
        /// The number of sequences.
        sequences: usize,
        /// Whether the steps run from the last position to the first.
        backwards: bool,
    },
    /// The region's results. A gradient computes its values again, rather than keeping them.
    Checkpoint,
    /// Of inputs, outputs and constants: the outputs, with the region as their derivative in the
    /// inputs. It takes a tangent of each input, and then the operands, and gives one of each
    /// output. In `reverse` it takes the outputs' cotangents and gives those of the inputs.
    Derived {
        /// The number of inputs.
        inputs: usize,
        /// The number of outputs.
        outputs: usize,
        /// Whether the region is a vjp rather than a jvp.
        reverse: bool,
    },
    /// Of this many tangents, and constants: the linear function whose transpose is the region,
    /// which takes cotangents and the constants. It has no kernel, and exists to be transposed.
    Transposed(usize),
}

impl ControlKind {
    /// Its name in messages and listings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cond => "cond",
            Self::While(_) => "while_loop",
            Self::Scan { .. } => "scan",
            Self::Checkpoint => "checkpoint",
            Self::Derived { reverse: false, .. } => "custom_jvp",
            Self::Derived { reverse: true, .. } => "custom_vjp",
            Self::Transposed(_) => "transposed",
        }
    }

    /// The number of operands, 0 or 1, that steer it and that its regions do not take.
    pub fn steering(self) -> usize {
        usize::from(matches!(self, Self::Cond | Self::While(_) | Self::Scan { .. }))
    }

    /// The number of carries, and that of sequences.
    pub fn loop_counts(self) -> (usize, usize) {
        match self {
            Self::While(carries) => (carries, 0),
            Self::Scan { carries, sequences, .. } => (carries, sequences),
            _ => (0, 0),
        }
    }

    /// Whether it may run its region more than once.
    pub fn is_loop(self) -> bool {
        matches!(self, Self::While(_) | Self::Scan { .. })
    }

    /// The same kind of loop with these numbers of carries and sequences. Any other kind stays.
    #[must_use]
    pub fn with_counts(self, carries: usize, sequences: usize) -> Self {
        match self {
            Self::While(_) => Self::While(carries),
            Self::Scan { backwards, .. } => Self::Scan { carries, sequences, backwards },
            _ => self,
        }
    }
}

/// The parameters, each after a space.
impl fmt::Display for ControlKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Cond | Self::Checkpoint => Ok(()),
            Self::While(carries) => write!(f, " carries={carries}"),
            Self::Scan { carries, sequences, backwards } => {
                let direction = if backwards { " backwards" } else { "" };
                write!(f, " carries={carries} sequences={sequences}{direction}")
            }
            Self::Derived { inputs, .. } | Self::Transposed(inputs) => {
                write!(f, " inputs={inputs}")
            }
        }
    }
}

impl Control {
    /// Whether running it runs its regions. A derivative's rule only waits for a transform.
    pub fn runs(&self) -> bool {
        !matches!(self.kind, ControlKind::Derived { .. } | ControlKind::Transposed(_))
    }

    /// A loop that may never end counts, so that it too runs only where the program says.
    pub(crate) fn can_fail(&self) -> bool {
        let is_open = matches!(self.kind, ControlKind::While(_));
        is_open || (self.runs() && self.regions.iter().any(Region::can_fail))
    }

    pub(crate) fn has_effect(&self) -> bool {
        self.runs() && self.regions.iter().any(Region::has_effect)
    }

    pub(crate) fn rule<S: Size>(&self, operands: &[Operand<'_, S>]) -> Result<Types<S>> {
        if let (ControlKind::Scan { carries, .. }, [step]) = (self.kind, &self.regions[..]) {
            let full = step.result_types().skip(carries).find(|ty| ty.shape.rank() == MAX_RANK);
            full.map(|ty| stacked(ty, &Expr::ONE)).transpose()?;
        }
        let results = self.results(&symbolic(operands)).filter(|results| !results.is_empty());
        let Some(results) = results else {
            refuse!(CONTROL_TYPE, "{} needs operands that fit its functions", self.kind.name());
        };
        results.iter().map(Type::over).collect()
    }

    /// The types of its results, if `operands` fit.
    fn results(&self, operands: &[Type]) -> Option<Vec<Type>> {
        let (steering, operands) = operands.split_at_checked(self.kind.steering())?;
        let (first, others) = self.regions.split_first()?;
        let (taken, given): (Vec<_>, Vec<_>) =
            (first.argument_types().cloned().collect(), first.result_types().cloned().collect());
        let alike =
            |other: &Region| other.argument_types().eq(&taken) && other.result_types().eq(&given);
        let branches = usize::from(self.kind == ControlKind::Cond);
        (others.len() == branches && others.iter().all(alike)).then_some(())?;
        let flag = [Type::new(DType::Bool, Shape::scalar())];
        match self.kind {
            ControlKind::Cond => (steering == flag && operands == taken).then_some(given),
            ControlKind::Checkpoint => (operands == taken).then_some(given),
            ControlKind::While(carries) => {
                let carries = operands.get(..carries)?;
                let fits =
                    steering == flag && operands == taken && given == [carries, &flag].concat();
                fits.then(|| carries.to_vec())
            }
            ControlKind::Scan { carries, sequences, .. } => {
                let [none, steps] = steering[0].shape.dims() else { return None };
                let sequences = carries..carries.checked_add(sequences)?;
                let stack = |ty: &Type| stacked(ty, steps).ok();
                let whole = taken.iter().enumerate().map(|(index, ty)| {
                    if sequences.contains(&index) { stack(ty) } else { Some(ty.clone()) }
                });
                let (next, outputs) = given.split_at_checked(carries)?;
                let fits = none.is_zero()
                    && sequences.end <= taken.len()
                    && operands == whole.collect::<Option<Vec<_>>>()?
                    && operands[..carries] == *next;
                fits.then_some(())?;
                next.iter().cloned().map(Some).chain(outputs.iter().map(stack)).collect()
            }
            ControlKind::Derived { inputs, outputs, reverse } => {
                let (inputs, rest) = operands.split_at_checked(inputs)?;
                let outputs = rest.get(..outputs)?;
                let (from, to) = if reverse { (outputs, inputs) } else { (inputs, outputs) };
                (taken == [from, operands].concat() && given == to).then(|| outputs.to_vec())
            }
            ControlKind::Transposed(tangents) => {
                let (tangents, constants) = operands.split_at_checked(tangents)?;
                let cotangents = taken.strip_suffix(constants)?;
                (given == tangents).then(|| cotangents.to_vec())
            }
        }
    }
}

/// The type of `count` values of type `ty`, along a new first axis.
fn stacked(ty: &Type, count: &Expr) -> Result<Type> {
    let sizes = [std::slice::from_ref(count), ty.shape.dims()].concat();
    Ok(Type::new(ty.dtype, Shape::new(&sizes)?))
}

impl<'b> Term<'b> {
    /// The type of one position of its first axis.
    pub fn slice_type(self) -> Type {
        let shape = Shape::new(self.shape().dims().get(1..).unwrap_or_default());
        Type::new(self.dtype(), shape.unwrap_or_else(|error| self.builder.fail(error).shape()))
    }
}

impl Builder {
    /// The first operand of a scan of `count` steps.
    pub fn steps(&self, count: Expr) -> Term<'_> {
        self.attempt(|| Ok(self.full(false, DType::Bool, Shape::new(&[Expr::ZERO, count])?)))
    }

    /// Records a [`Control`] of `kind` on `operands`, with the functions in `drafts` and what they
    /// capture. After an error, it gives a stand-in for each result of the first draft.
    pub fn control<'b>(
        &'b self,
        kind: ControlKind,
        operands: &[Term<'b>],
        mut drafts: Vec<Draft<'b>>,
    ) -> Vec<Term<'b>> {
        let flags = usize::from(matches!(kind, ControlKind::While(_)));
        let count = match kind {
            ControlKind::Derived { outputs, .. } => outputs,
            ControlKind::Transposed(_) => drafts[0].parameters.len(),
            _ => drafts[0].results.len().saturating_sub(flags),
        };
        let (mut kind, mut operands) = (kind, operands.to_vec());
        if count == 0 && self.status().is_ok() {
            // A node needs a result, even if it is there only for its effects.
            let nothing = self.steps(Expr::ZERO);
            match kind {
                ControlKind::Derived { .. } | ControlKind::Transposed(_) => return Vec::new(),
                ControlKind::While(_) => {
                    kind = ControlKind::While(1);
                    operands.insert(1, nothing);
                    drafts[0].parameters.insert(0, self.placeholder(nothing.ty()));
                }
                _ => {}
            }
            drafts.iter_mut().for_each(|draft| draft.results.insert(0, nothing));
        }
        let extent = if kind.is_loop() { Extent::Varying } else { Extent::Whole };
        let (regions, captures) = self.enclose(&drafts, extent);
        operands.extend(captures);
        let mut results = self.apply(Primitive::Control(Control { kind, regions }), &operands);
        results.resize(count, results[0]);
        results.into_vec()
    }

    /// Records a loop or a checkpoint of `kind`, whose function `body` records from its arguments.
    /// `operands` need not list what that captures.
    pub fn control_of<'b>(
        &'b self,
        kind: ControlKind,
        operands: &[Term<'b>],
        body: impl FnOnce(&[Term<'b>]) -> Vec<Term<'b>>,
    ) -> Vec<Term<'b>> {
        let (carries, sequences) = kind.loop_counts();
        let types = operands.iter().skip(kind.steering()).enumerate().map(|(index, x)| {
            if (carries..carries + sequences).contains(&index) { x.slice_type() } else { x.ty() }
        });
        let draft = self.draft(types.collect(), body);
        self.control(kind, operands, vec![draft])
    }

    /// Records a branch on `flag`, where `body` records each side in turn, the true one first.
    pub fn branch<'b>(
        &'b self,
        flag: Term<'b>,
        mut body: impl FnMut(bool) -> Vec<Term<'b>>,
    ) -> Vec<Term<'b>> {
        if (flag.dtype(), flag.rank()) != (DType::Bool, 0) {
            let error =
                Error::new(code::CONTROL_TYPE, "cond needs a condition that is a bool scalar");
            self.fail(error.note("condition", flag.ty()));
        }
        let drafts = [true, false].map(|side| self.draft(Vec::new(), |_| body(side)));
        self.control(ControlKind::Cond, &[flag], drafts.into())
    }
}
