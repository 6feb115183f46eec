//! The operations of [`Tensor`](crate::Tensor) and [`Value`](crate::Value), each written once.
//!
//! `vocabulary!` takes functions on terms, and makes a method of both types from each. On a value
//! the method records the function; on a tensor it is a [`Call`](crate::computation::Call).
//! Operations that are one primitive are in `elementwise` and `products`, and skip the trace.

pub(crate) mod activations;
pub(crate) mod attention;
pub(crate) mod convolution;
pub(crate) mod creation;
pub(crate) mod einsum;
pub(crate) mod elementwise;
pub(crate) mod indexing;
pub(crate) mod linalg;
pub(crate) mod losses;
pub(crate) mod normalization;
pub(crate) mod pooling;
pub(crate) mod products;
pub(crate) mod random;
pub(crate) mod reductions;
pub(crate) mod shaping;
pub(crate) mod sorting;

/// For each kind of parameter: what the method takes, what the function gets, and how.
macro_rules! parameter {
    (@public $F:ty, Array) => { impl $crate::arguments::Array<$F> };
    (@public $F:ty, Arrays) => { &[impl $crate::arguments::Array<$F>] };
    (@public $F:ty, Operand) => { impl $crate::arguments::Operand<$F> };
    (@public $F:ty, Size) => { impl $crate::arguments::Size<$F> };
    (@public $F:ty, Sizes) => { impl $crate::arguments::Sizes<$F> };
    (@public $F:ty, Axes) => { impl $crate::arguments::Axes };
    (@public $F:ty, Order) => { impl $crate::arguments::AxisList };
    (@public $F:ty, Positions) => { impl $crate::arguments::Positions<$F> };
    (@public $F:ty, Axis) => { impl $crate::arguments::Axis };
    (@public $F:ty, Subscripts) => { impl AsRef<[$crate::arguments::Subscript<$F>]> };
    (@public $F:ty, MaybeArray) => { Option<<$F as $crate::arguments::Front>::Argument<'_>> };
    (@public $F:ty, [$options:ty]) => { impl Into<$options> + Copy };
    (@public $F:ty, {$plain:ty}) => { $plain };
    (@public $F:ty, $plain:ident) => { $plain };

    (@inner $t:lifetime, Array) => { lawgrad_ir::Term<$t> };
    (@inner $t:lifetime, Arrays) => { &[lawgrad_ir::Term<$t>] };
    (@inner $t:lifetime, Operand) => { $crate::arguments::Lowered<$t> };
    (@inner $t:lifetime, Size) => { lawgrad_shape::Expr };
    (@inner $t:lifetime, Sizes) => { &[lawgrad_shape::Expr] };
    (@inner $t:lifetime, Axes) => { &$crate::arguments::AxisRequest };
    (@inner $t:lifetime, Axis) => { isize };
    (@inner $t:lifetime, Order) => { &[isize] };
    (@inner $t:lifetime, Positions) => { $crate::Slice<lawgrad_shape::Expr> };
    (@inner $t:lifetime, Subscripts) => { &[$crate::arguments::Pick<lawgrad_shape::Expr>] };
    (@inner $t:lifetime, MaybeArray) => { Option<lawgrad_ir::Term<$t>> };
    (@inner $t:lifetime, [$options:ty]) => { $options };
    (@inner $t:lifetime, {$plain:ty}) => { $plain };
    (@inner $t:lifetime, $plain:ident) => { $plain };

    (@lower $F:ty, $trace:ident, $x:expr, Array) => {
        parameter!(@lower $F, $trace, $x, Operand).alone(&$trace.builder)
    };
    (@lower $F:ty, $trace:ident, $x:expr, Arrays) => {
        &$x.iter().map(|x| parameter!(@lower $F, $trace, x, Array)).collect::<Vec<_>>()
    };
    (@lower $F:ty, $trace:ident, $x:expr, Operand) => {
        match $crate::arguments::Lowered::new($trace, $crate::arguments::Operand::<$F>::given(&$x)) {
            $crate::arguments::Lowered::Term(term) => $crate::arguments::Lowered::Term($trace.operand(term)),
            scalar => scalar,
        }
    };
    (@lower $F:ty, $trace:ident, $x:expr, Size) => { $x.resolve($trace) };
    (@lower $F:ty, $trace:ident, $x:expr, Sizes) => { &$x.resolve($trace) };
    (@lower $F:ty, $trace:ident, $x:expr, Axes) => { &$trace.axes($x.request()) };
    (@lower $F:ty, $trace:ident, $x:expr, Order) => { &$trace.axes($x.request()).listed.unwrap_or_default() };
    (@lower $F:ty, $trace:ident, $x:expr, Positions) => { $x.resolve($trace) };
    (@lower $F:ty, $trace:ident, $x:expr, Axis) => { $trace.axis($crate::arguments::Axis::given(&$x)) };
    (@lower $F:ty, $trace:ident, $x:expr, Subscripts) => {
        &$trace.subscripts($x.as_ref().iter().map(|subscript| subscript.resolve($trace)).collect())
    };
    (@lower $F:ty, $trace:ident, $x:expr, MaybeArray) => {
        $x.map(|x| parameter!(@lower $F, $trace, x, Array))
    };
    (@lower $F:ty, $trace:ident, $x:expr, [$options:ty]) => { $x.into() };
    (@lower $F:ty, $trace:ident, $x:expr, $plain:tt) => { $x };

    (@add $call:ident, $x:expr, Array) => { $call.operand($crate::arguments::Operand::<$crate::Tensor>::given(&$x)) };
    (@add $call:ident, $x:expr, Operand) => { parameter!(@add $call, $x, Array) };
    (@add $call:ident, $x:expr, Arrays) => { $call.operands($x.iter().map($crate::arguments::Operand::<$crate::Tensor>::given)) };
    (@add $call:ident, $x:expr, MaybeArray) => { $call.operands($x.into_iter().map($crate::arguments::Given::Tensor)) };
    (@add $call:ident, $x:expr, Size) => { $call.parameter($x.resolve(&$call.trace)) };
    (@add $call:ident, $x:expr, Sizes) => { parameter!(@add $call, $x, Size) };
    (@add $call:ident, $x:expr, Positions) => { parameter!(@add $call, $x, Size) };
    (@add $call:ident, $x:expr, Axis) => { $call.parameter($crate::arguments::Axis::given(&$x)) };
    (@add $call:ident, $x:expr, Axes) => { $call.parameter($x.request()) };
    (@add $call:ident, $x:expr, Order) => { parameter!(@add $call, $x, Axes) };
    (@add $call:ident, $x:expr, Subscripts) => {{
        $call.parameter($x.as_ref().len());
        $x.as_ref().iter().for_each(|subscript| parameter!(@add $call, subscript, Size))
    }};
    (@add $call:ident, $x:expr, f64) => { $call.parameter($x.to_bits()) };
    (@add $call:ident, $x:expr, [$options:ty]) => { $call.parameter(Into::<$options>::into($x)) };
    (@add $call:ident, $x:expr, $plain:tt) => { $call.parameter($x) };

    // The results of `$operation`: values, or a `Result` of tensors.
    (@run Value $name:ident $operation:expr $(, $x:expr => $kind:tt)*) => {
        $crate::recording::record_all(std::panic::Location::caller(), $operation)
    };
    (@run Tensor $name:ident $operation:expr $(, $x:expr => $kind:tt)*) => {{
        let mut call = $crate::computation::Call::new(std::panic::Location::caller(), stringify!($name));
        $(parameter!(@add call, $x, $kind);)*
        call.compute($operation)
    }};

    (@given $x:expr, Array) => { [$crate::arguments::Operand::<$crate::Value>::given(&$x)] };
    (@given $x:expr, Operand) => { parameter!(@given $x, Array) };
    (@given $x:expr, Arrays) => { $x.iter().map($crate::arguments::Operand::<$crate::Value>::given) };
    (@given $x:expr, MaybeArray) => { $x.map($crate::arguments::Given::Value) };
    (@given $x:expr, $other:tt) => { None };

    // Only a value has names.
    (@line_up Tensor $($rest:tt)*) => {};
    (@line_up Value $trace:ident [] $($rest:tt)*) => { parameter!(@line_up Value $trace [Follows] $($rest)*) };
    (@line_up Value $trace:ident [$flow:ident] $($x:expr => $kind:tt),*) => {
        if $trace.has_names() {
            let given = std::iter::empty()$(.chain(parameter!(@given $x, $kind)))*;
            $trace.line_up($crate::naming::Flow::$flow, &Vec::from_iter(given));
        }
    };
}
use parameter;

/// `fn name(x, parameter: Kind, ...) { ... }` is a method, whose receiver is the term `x`.
/// `fn name[builder](parameter: Kind, ...) { ... }` makes a tensor from nothing, or from a list.
///
/// A kind is one of those in `parameter!`, the name of a `Copy + Hash` type, any such type in braces,
/// or in brackets for whatever converts into it.
/// A body returns `Result<Term>`. With `-> Pair` before it, it returns `Result<[Term; 2]>` and the
/// methods give a tuple. `as Flow` after that names the [`Flow`](crate::naming::Flow) of its axis names,
/// unless they follow the receiver's. The body is also a function of that name, which other bodies may call.
macro_rules! vocabulary {
    ($(
        $(#[$doc:meta])*
        fn $name:ident $([$builder:ident])? ($($parameters:tt)*) $(-> $pair:ident)? $(as $flow:ident)? $body:block
    )*) => {$(
        vocabulary!(@one [$(#[$doc])*] $name [$($builder)?] ($($parameters)*) [$($pair)?] [$($flow)?] $body);
    )*};
    (@one $docs:tt $name:ident [] ($x:ident $(, $arg:ident: $kind:tt)* $(,)?) $pair:tt $flow:tt $body:block) => {
        pub(crate) fn $name<'t>(
            $x: lawgrad_ir::Term<'t>,
            $($arg: parameter!(@inner 't, $kind)),*
        ) -> $crate::Result<vocabulary!(@terms 't, $pair)> $body

        vocabulary!(@method $docs Value, [], $name $pair $flow $(, $arg: $kind)* => |results| {
            vocabulary!(@give $pair, results)
        } -> vocabulary!(@results $crate::Value, $pair));
        vocabulary!(@method $docs Tensor, [&], $name $pair $flow $(, $arg: $kind)* => |results| {
            Ok(vocabulary!(@give $pair, results?))
        } -> $crate::Result<vocabulary!(@results $crate::Tensor, $pair)>);
    };
    (@one [$($doc:tt)*] $name:ident [$builder:ident] ($($arg:ident: $kind:tt),* $(,)?) [] $flow:tt $body:block) => {
        pub(crate) fn $name<'t>(
            $builder: &'t lawgrad_ir::Builder,
            $($arg: parameter!(@inner 't, $kind)),*
        ) -> $crate::Result<lawgrad_ir::Term<'t>> $body

        impl $crate::Value {
            $($doc)*
            #[track_caller]
            pub fn $name($($arg: parameter!(@public $crate::Value, $kind)),*) -> Self {
                $crate::recording::record_all(std::panic::Location::caller(), &mut |trace| {
                    parameter!(@line_up Value trace $flow $($arg => $kind),*);
                    trace.operation(stringify!($name), || Ok([$name(&trace.builder, $(parameter!(@lower $crate::Value, trace, $arg, $kind)),*)?]))
                })[0]
            }
        }

        impl $crate::Tensor {
            $($doc)*
            #[track_caller]
            pub fn $name($($arg: parameter!(@public $crate::Tensor, $kind)),*) -> $crate::Result<Self> {
                let [tensor] = parameter!(@run Tensor $name &mut |trace| {
                    trace.operation(stringify!($name), || Ok([$name(&trace.builder, $(parameter!(@lower $crate::Tensor, trace, $arg, $kind)),*)?]))
                } $(, $arg => $kind)*)?;
                // A new tensor has memory of its own for every element.
                tensor.contiguous()
            }
        }
    };
    (@method [$($doc:tt)*] $F:ident, [$($borrow:tt)?], $name:ident $pair:tt $flow:tt $(, $arg:ident: $kind:tt)*
        => |$results:ident| $give:block -> $R:ty) => {
        impl $crate::$F {
            $($doc)*
            #[track_caller]
            pub fn $name($($borrow)? self, $($arg: parameter!(@public $crate::$F, $kind)),*) -> $R {
                let operation: &mut $crate::recording::Operation<'_, _> = &mut |trace| {
                    parameter!(@line_up $F trace $flow self => Array $(, $arg => $kind)*);
                    trace.operation(stringify!($name), || {
                        let x = parameter!(@lower $crate::$F, trace, self, Array);
                        let results = $name(x, $(parameter!(@lower $crate::$F, trace, $arg, $kind)),*)?;
                        Ok(vocabulary!(@take $pair, results))
                    })
                };
                let $results = parameter!(@run $F $name operation, self => Array $(, $arg => $kind)*);
                $give
            }
        }
    };
    (@terms $t:lifetime, []) => { lawgrad_ir::Term<$t> };
    (@terms $t:lifetime, [Pair]) => { [lawgrad_ir::Term<$t>; 2] };
    (@results $F:ty, []) => { $F };
    (@results $F:ty, [Pair]) => { ($F, $F) };
    (@take [], $term:expr) => { [$term] };
    (@take [Pair], $terms:expr) => { $terms };
    (@give [], $results:expr) => {{ let [result] = $results; result }};
    (@give [Pair], $results:expr) => { $results.into() };
}
use vocabulary;
