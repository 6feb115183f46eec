//! The laws of operations, derivatives, trees and programs.
//!
//! Most are driven by the table in `rows`, so an operation with a row is under all of them, and
//! `vocabulary_enrolled` fails for one without.
//!
//! | Module | Job |
//! | --- | --- |
//! | `model` | Plain arrays and arithmetic, which call nothing that is checked |
//! | `draw` | Arguments that favour trouble |
//! | `table`, `rows` | What a row is, and the rows of each vocabulary file |
//! | `comparison` | When two results agree |
//! | `page` | `docs/operations.md` against the table |
//! | `recipe` | Random programs |
//! | `arithmetic`, `refusals`, `same_bits`, `derivatives`, `batching`, `control`, `names`, `trees`, `programs`, `saving`, `families` | The laws |

mod arithmetic;
mod batching;
mod comparison;
mod control;
mod derivatives;
mod draw;
mod families;
mod model;
mod names;
mod page;
mod programs;
mod recipe;
mod refusals;
mod rows;
mod same_bits;
mod saving;
mod table;
mod trees;

lawgrad_laws::main!(
    rows::laws(),
    page::laws(),
    arithmetic::laws(),
    refusals::laws(),
    same_bits::laws(),
    derivatives::laws(),
    batching::laws(),
    control::laws(),
    names::laws(),
    trees::laws(),
    programs::laws(),
    saving::laws(),
    families::laws(),
);
