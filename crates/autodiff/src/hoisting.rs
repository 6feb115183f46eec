//! Takes the tangents of a scan's weights out of its steps.
//!
//! In a linear step, `h @ dW` and a bias's `+ db` depend on no carry. They are computed for all the
//! steps at once, and enter as sequences. Transposed, the scan then only stacks their cotangents, and
//! a weight's gradient is one large product after it, in place of a small one in every step.

use lawgrad_ir::{Elementwise, Inlining, Primitive, Region, Term};
use lawgrad_shape::{Expr, Shape};

use crate::vmap;

/// A value of a linear step, and what is known of it before the scan.
#[derive(Clone, Copy)]
pub(crate) enum Known<'b> {
    /// It is the same at every step. The flag says whether it is a tangent.
    Fixed(bool),
    /// It is no tangent, and this has it for every step.
    Stacked(Term<'b>),
    Nothing,
}

/// Each placeholder that a step has gained, with the sequence that it is a position of.
pub(crate) type Sequences<'b> = Vec<(Term<'b>, Term<'b>)>;

/// Records the linear `step` of a scan of `count` steps on `arguments`, and gives its results.
pub(crate) fn record_step<'b>(
    step: &Region,
    count: &Expr,
    arguments: Vec<(Term<'b>, Known<'b>)>,
    gained: &mut Sequences<'b>,
) -> Vec<Term<'b>> {
    use Known::{Fixed, Nothing, Stacked};
    let Some(builder) = arguments.first().map(|x| x.0.builder()) else { return Vec::new() };
    let mut enter = |sequence: Term<'b>| {
        gained.push((builder.placeholder(sequence.slice_type()), sequence));
        gained[gained.len() - 1].0
    };
    let results = step.interpret(arguments, |call, x| {
        let (mut terms, known): (Vec<_>, Vec<_>) = x.iter().copied().unzip();
        let record = |terms: &[Term<'b>]| Inlining::default().repeat(builder, call, terms);
        let at_every_step = |place: usize, all: Term<'b>| {
            let each = |one: &[Term<'b>]| {
                let mut terms = Vec::from_iter(x.iter().map(|x| x.0));
                terms[place] = one[0];
                record(&terms).unwrap_or_else(|error| [builder.fail(error)][..].into()).into_vec()
            };
            vmap(builder, count.clone(), &[all], each)[0]
        };
        let result = match (call.primitive(), &known[..]) {
            (Some(Primitive::Matmul), &[Stacked(all), Fixed(true)]) => {
                return Ok(vec![(enter(at_every_step(0, all)), Nothing)]);
            }
            (Some(Primitive::Matmul), &[Fixed(true), Stacked(all)]) => {
                return Ok(vec![(enter(at_every_step(1, all)), Nothing)]);
            }
            (Some(Primitive::Elementwise(Elementwise::Add)), [Nothing, Fixed(true)])
                if terms[1].rank() < terms[0].rank() =>
            {
                let sizes = call.result_types().flat_map(|ty| ty.shape.dims());
                let shape = Shape::new(&Vec::from_iter([count].into_iter().chain(sizes).cloned()));
                terms[1] = shape.map_or(terms[1], |shape| enter(terms[1].broadcast(shape)));
                Nothing
            }
            (Some(view), &[Stacked(all)]) if view.is_view() => Stacked(at_every_step(0, all)),
            _ if known.iter().all(|x| matches!(x, Fixed(_))) => {
                Fixed(known.iter().any(|x| matches!(x, Fixed(true))))
            }
            _ => Nothing,
        };
        Ok(record(&terms)?.into_iter().map(|term| (term, result)).collect())
    });
    let terms = results.map(|results| results.into_iter().map(|x| x.0).collect());
    terms.unwrap_or_else(|error| vec![builder.fail(error); step.results().len()])
}
