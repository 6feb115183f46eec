//! Symbolic sizes: polynomials in normal form.
//!
//! This file has the representation and the ring operations. Its neighbours add the opaque
//! operations, the prover, evaluation and text.

mod division;
mod evaluation;
mod prover;
mod symbol;
mod text;

use std::cmp::Ordering;
use std::ops::Neg;
use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::error::{Error, ErrorKind, Result};

pub use evaluation::Solution;
pub use symbol::Symbol;
pub(crate) use text::syntax_error;

/// A size that may depend on symbols, such as `(4*seq+1)`.
///
/// It is a polynomial with checked integer coefficients, over symbols and over the floor
/// divisions, remainders, minima and maxima that do not simplify. A symbol stands for any whole
/// number from 0 up; an expression may be negative, so it serves for strides too.
///
/// Every operation returns a normal form, which has the value of the unsimplified expression
/// wherever that divides by no zero. `==`, `Hash` and `Ord` compare normal forms, and are the same
/// in every process. To compare *values*, use [`at_most`](Self::at_most),
/// [`try_min`](Self::try_min) and [`try_max`](Self::try_max). A constant needs no allocation, and a
/// clone is O(1).
///
/// ```
/// use lawgrad_shape::{Expr, Requirements, Verdict};
///
/// let half: Expr = "(4*n + 2) / 2".parse()?;
/// assert_eq!(half.to_string(), "(2*n+1)");
/// assert_eq!(half.at_most(&Expr::symbol("n")?, &Requirements::new()), Verdict::Refuted);
/// assert_eq!(half.evaluate(|_| Some(10))?, 21);
/// # Ok::<(), lawgrad_shape::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Expr {
    sum: Option<Arc<Sum>>,
    /// Like a coefficient, never `i128::MIN`, so that negation cannot fail.
    constant: i128,
}

/// At least one term, in [`monomial_order`], with distinct monomials and nonzero coefficients.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Sum {
    terms: Vec<Term>,
    depth: usize,
    nodes: usize,
}

/// A product of atoms, sorted, with a power written as repeats.
type Monomial = SmallVec<[Atom; 2]>;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    monomial: Monomial,
    coefficient: i128,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Atom {
    Symbol(Symbol),
    Opaque(Arc<Opaque>),
}

/// An operation that polynomials are not closed under.
#[derive(PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Opaque {
    operator: Operator,
    left: Expr,
    right: Expr,
    /// Whether the signs of the operands alone show that the value is at least 0.
    nonnegative: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Operator {
    Div,
    Rem,
    Min,
    Max,
}

/// Higher degree first, then alphabetical. Multiplying by a monomial keeps this order, which is
/// what long division needs.
fn monomial_order(left: &Monomial, right: &Monomial) -> Ordering {
    right.len().cmp(&left.len()).then_with(|| left.cmp(right))
}

/// The monomial that gives `monomial` when multiplied by `divisor`, if there is one.
fn monomial_quotient(monomial: &[Atom], divisor: &[Atom]) -> Option<Monomial> {
    let mut divisor = divisor.iter().peekable();
    let rest = monomial.iter().filter(|atom| divisor.next_if_eq(atom).is_none()).cloned().collect();
    divisor.peek().is_none().then_some(rest)
}

fn add(left: i128, right: i128) -> Result<i128> {
    let sum = left.checked_add(right).filter(|&sum| sum != i128::MIN);
    sum.ok_or_else(|| Error::overflow(format_args!("{left} + {right}")))
}

fn multiply(left: i128, right: i128) -> Result<i128> {
    let product = left.checked_mul(right).filter(|&product| product != i128::MIN);
    product.ok_or_else(|| Error::overflow(format_args!("{left} * {right}")))
}

fn check_limit(what: &'static str, value: usize, limit: usize) -> Result<()> {
    if value > limit { Err(ErrorKind::TooComplex { what, limit }.in_arithmetic()) } else { Ok(()) }
}

impl Atom {
    fn as_opaque(&self) -> Option<&Opaque> {
        match self {
            Self::Symbol(_) => None,
            Self::Opaque(opaque) => Some(opaque),
        }
    }

    fn is_nonnegative(&self) -> bool {
        self.as_opaque().is_none_or(|opaque| opaque.nonnegative)
    }
}

impl Term {
    fn is_nonnegative(&self) -> bool {
        self.coefficient >= 0 && self.monomial.iter().all(Atom::is_nonnegative)
    }

    fn times(&self, other: &Self) -> Result<Self> {
        let mut monomial: Monomial = self.monomial.iter().chain(&other.monomial).cloned().collect();
        monomial.sort();
        Ok(Self { monomial, coefficient: multiply(self.coefficient, other.coefficient)? })
    }
}

impl Expr {
    /// The literal 0.
    pub const ZERO: Self = Self::literal(0);
    /// The literal 1.
    pub const ONE: Self = Self::literal(1);

    /// The most terms in one sum, not counting its constant. Passing a limit is error 33.
    pub const MAX_TERMS: usize = 64;
    /// The most factors in one term, not counting its coefficient.
    pub const MAX_DEGREE: usize = 32;
    /// The deepest nesting of divisions, remainders, minima and maxima.
    pub const MAX_DEPTH: usize = 24;
    /// The most terms and factors at all depths together, which bounds the cost of every method.
    pub const MAX_NODES: usize = 1024;

    const fn literal(constant: i128) -> Self {
        Self { sum: None, constant }
    }

    /// The constant `value`. Error: 30 for `i128::MIN`, which has no negation.
    pub fn from_integer(value: i128) -> Result<Self> {
        add(value, 0).map(Self::literal)
    }

    /// The symbol called `name`. Error: 34.
    pub fn symbol(name: &str) -> Result<Self> {
        Symbol::new(name).map(Self::from)
    }

    /// The value, if it is a constant.
    #[inline]
    pub fn as_integer(&self) -> Option<i128> {
        self.sum.is_none().then_some(self.constant)
    }

    /// The value, if it is a constant that fits a `usize`.
    #[inline]
    pub fn as_constant(&self) -> Option<usize> {
        self.as_integer()?.try_into().ok()
    }

    /// The symbol, if the expression is nothing else.
    pub fn as_symbol(&self) -> Option<&Symbol> {
        match self.as_atom()? {
            Atom::Symbol(symbol) => Some(symbol),
            Atom::Opaque(_) => None,
        }
    }

    /// `self + other`. Errors: 30 and 33, as for all arithmetic.
    pub fn try_add(&self, other: &Self) -> Result<Self> {
        let constant = add(self.constant, other.constant)?;
        match (&self.sum, &other.sum) {
            (sum, None) | (None, sum) => Ok(Self { sum: sum.clone(), constant }),
            _ => Self::normalize([self.terms(), other.terms()].concat(), constant),
        }
    }

    /// `self - other`.
    pub fn try_sub(&self, other: &Self) -> Result<Self> {
        self.try_add(&-other)
    }

    /// `self * other`.
    pub fn try_mul(&self, other: &Self) -> Result<Self> {
        match (self.as_integer(), other.as_integer()) {
            (_, Some(factor)) => self.scale(factor),
            (Some(factor), _) => other.scale(factor),
            _ => {
                let mut terms = Vec::new();
                for left in self.all_terms() {
                    for right in other.all_terms() {
                        terms.push(left.times(&right)?);
                    }
                }
                Self::normalize(terms, 0)
            }
        }
    }

    fn scale(&self, factor: i128) -> Result<Self> {
        match factor {
            0 => Ok(Self::ZERO),
            1 => Ok(self.clone()),
            _ if self.sum.is_none() => multiply(self.constant, factor).map(Self::literal),
            _ => self.map_coefficients(|coefficient| multiply(coefficient, factor)),
        }
    }

    /// Changes each coefficient, and the constant.
    fn map_coefficients(&self, change: impl Fn(i128) -> Result<i128>) -> Result<Self> {
        let terms = self.terms().iter().map(|term| {
            Ok(Term { monomial: term.monomial.clone(), coefficient: change(term.coefficient)? })
        });
        Self::normalize(terms.collect::<Result<_>>()?, change(self.constant)?)
    }

    /// The terms that are not constant.
    #[inline]
    fn terms(&self) -> &[Term] {
        self.sum.as_ref().map_or(&[], |sum| &sum.terms)
    }

    /// The terms, and then the constant as a term of degree 0 unless it is 0.
    fn all_terms(&self) -> impl Iterator<Item = Term> + '_ {
        let constant = Term { monomial: Monomial::new(), coefficient: self.constant };
        self.terms().iter().cloned().chain((self.constant != 0).then_some(constant))
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.terms().iter().flat_map(|term| &term.monomial)
    }

    /// The atom, if the expression is that plus a constant.
    fn as_shifted_atom(&self) -> Option<&Atom> {
        match self.terms() {
            [Term { monomial, coefficient: 1 }] if monomial.len() == 1 => monomial.first(),
            _ => None,
        }
    }

    fn as_atom(&self) -> Option<&Atom> {
        self.as_shifted_atom().filter(|_| self.constant == 0)
    }

    /// Whether the signs of the parts alone show that the value is at least 0.
    fn is_plainly_nonnegative(&self) -> bool {
        self.constant >= 0 && self.terms().iter().all(Term::is_nonnegative)
    }

    fn from_term(term: Term) -> Result<Self> {
        Self::normalize(vec![term], 0)
    }

    fn from_atom(atom: Atom) -> Result<Self> {
        Self::from_term(Term { monomial: smallvec![atom], coefficient: 1 })
    }

    /// `left operator right`, with no attempt to simplify it.
    fn opaque(operator: Operator, left: Self, right: Self) -> Result<Self> {
        let signs = (left.is_plainly_nonnegative(), right.is_plainly_nonnegative());
        let nonnegative = match operator {
            Operator::Div | Operator::Min => signs.0 && signs.1,
            Operator::Rem => signs.1,
            Operator::Max => signs.0 || signs.1,
        };
        Self::from_atom(Atom::Opaque(Arc::new(Opaque { operator, left, right, nonnegative })))
    }

    /// The polynomial with each of its outermost atoms replaced.
    fn map_atoms(&self, mut replace: impl FnMut(&Atom) -> Result<Self>) -> Result<Self> {
        self.terms().iter().try_fold(Self::literal(self.constant), |sum, term| {
            let mut product = Self::literal(term.coefficient);
            for atom in &term.monomial {
                product = product.try_mul(&replace(atom)?)?;
            }
            sum.try_add(&product)
        })
    }

    /// Sorts `terms`, adds up like ones, drops zeros and checks the limits.
    fn normalize(mut terms: Vec<Term>, mut constant: i128) -> Result<Self> {
        terms.sort_by(|left, right| monomial_order(&left.monomial, &right.monomial));
        let mut merged = Vec::<Term>::with_capacity(terms.len().min(Self::MAX_TERMS));
        for term in terms {
            match merged.last_mut() {
                _ if term.monomial.is_empty() => constant = add(constant, term.coefficient)?,
                Some(last) if last.monomial == term.monomial => {
                    last.coefficient = add(last.coefficient, term.coefficient)?;
                }
                _ => merged.push(term),
            }
        }
        merged.retain(|term| term.coefficient != 0);
        let Some(leading) = merged.first() else { return Ok(Self::literal(constant)) };
        check_limit("terms", merged.len(), Self::MAX_TERMS)?;
        check_limit("factors of one term", leading.monomial.len(), Self::MAX_DEGREE)?;

        let (mut depth, mut nodes) = (0, merged.len());
        for atom in merged.iter().flat_map(|term| &term.monomial) {
            nodes += 1;
            for operand in atom.as_opaque().into_iter().flat_map(|it| [&it.left, &it.right]) {
                let inner = operand.sum.as_ref().map_or((0, 0), |sum| (sum.depth, sum.nodes));
                depth = depth.max(1 + inner.0);
                nodes += 1 + inner.1;
            }
        }
        check_limit("levels of nesting", depth, Self::MAX_DEPTH)?;
        check_limit("terms and factors", nodes, Self::MAX_NODES)?;
        Ok(Self { sum: Some(Arc::new(Sum { terms: merged, depth, nodes })), constant })
    }
}

impl Neg for &Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        self.scale(-1).expect("no coefficient is i128::MIN, and the terms stay as they are")
    }
}

impl Neg for Expr {
    type Output = Expr;

    fn neg(self) -> Expr {
        -&self
    }
}

impl From<Symbol> for Expr {
    fn from(symbol: Symbol) -> Self {
        Self::from_atom(Atom::Symbol(symbol)).expect("one symbol is within every limit")
    }
}

macro_rules! from_integers {
    ($($type:ty),*) => {$(
        impl From<$type> for Expr {
            #[inline]
            fn from(value: $type) -> Self {
                Self::literal(value as i128)
            }
        }
    )*};
}
from_integers!(i32, u32, i64, u64, isize, usize);
