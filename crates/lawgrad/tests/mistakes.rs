//! Mistakes that do not compile, and the words that they get.

#[test]
fn what_is_not_a_tree_is_named_in_plain_words() {
    trybuild::TestCases::new().compile_fail("tests/mistakes/*.rs");
}
