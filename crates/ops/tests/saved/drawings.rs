//! What a drawing shows.

use std::{env, fs};

use lawgrad_ops::{Program, Result, Tensor, Value, grad, scan, scope, trace, ty};

use crate::version1::customs;

/// The lines of text of this `class` in `svg`.
fn texts<'a>(svg: &'a str, class: &str) -> Vec<&'a str> {
    let start = format!("<text class='{class}'");
    let lines = svg.lines().filter(|line| line.starts_with(&start));
    lines.filter_map(|line| line.split_once('>')?.1.strip_suffix("</text>")).collect()
}

/// Each two outlines in `svg` are apart, or one is a frame around the other.
fn assert_tidy(svg: &str) {
    let (mut origins, mut outlines) = (vec![(0, 0)], Vec::new());
    for line in svg.lines() {
        let numbers = line.split(['\'', '(', ')', ' ']).filter_map(|word| word.parse::<i32>().ok());
        let (numbers, (left, top)) = (Vec::from_iter(numbers), origins[origins.len() - 1]);
        match (line.split(' ').next(), &numbers[..]) {
            (Some("<g"), &[x, y]) => origins.push((left + x, top + y)),
            (Some("<g"), _) => origins.push((left, top)),
            (Some("</g>"), _) => _ = origins.pop(),
            (Some("<rect"), &[width, height]) => outlines.push(([0, 0, width, height], true)),
            (Some("<rect"), &[x, y, width, height, _]) => {
                let is_frame = line.contains("'open'") || line.contains("'control'");
                outlines.push(([left + x, top + y, left + x + width, top + y + height], is_frame));
            }
            _ => {}
        }
    }
    assert!(outlines.len() > 2 && origins.len() == 1);
    for (index, &(a, is_frame)) in outlines.iter().enumerate() {
        for &(b, _) in &outlines[index + 1..] {
            let apart = a[2] <= b[0] || b[2] <= a[0] || a[3] <= b[1] || b[3] <= a[1];
            let around = a[0] <= b[0] && a[1] <= b[1] && b[2] <= a[2] && b[3] <= a[3];
            assert!((apart && index > 0) || (around && is_frame), "{a:?} and {b:?} overlap");
        }
    }
}

#[test]
fn the_manual_is_current() -> Result<()> {
    let (weight, head) = (Tensor::from_array([[0f32; 8]; 8])?, Tensor::from_array([[0f32; 3]; 8])?);
    let traced = trace((ty("f32[8]")?, ty("f32[steps, 8]")?), |(h, xs)| {
        let xs = scope("squash", || xs / (xs.abs() + 1));
        let (last, all) = scan(h, &xs, |h, x| {
            let next = ((h * &weight).sum(1) + x * 0.5).tanh();
            (next, next)
        });
        (last, scope("head", || (all.unsqueeze(-1) * &head).sum(1).softmax(-1)))
    })?;
    let svg = traced.with_names(&["h", "xs"], &["last", "classes"])?.program().svg()?;
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/drawing.svg");
    if env::var_os("LAWGRAD_WRITE_DOCS").is_some() {
        fs::write(path, &svg).unwrap();
    }
    assert_tidy(&svg);
    assert!(fs::read_to_string(path).unwrap() == svg, "run this test with LAWGRAD_WRITE_DOCS=1");
    Ok(())
}

#[test]
fn a_scope_is_one_box_until_it_is_opened() -> Result<()> {
    let layer = |x: Value| scope("layer", || scope("inner", || (x * 0.5).sin()) + x);
    let traced = trace(ty("f32[n]")?, layer)?;
    let titles = |depth| -> Result<String> {
        let svg = traced.program().svg_to_depth(depth)?;
        assert_tidy(&svg);
        assert!(texts(&svg, "type").iter().all(|&label| label == "f32[n]"));
        Ok(texts(&svg, "title").join(" "))
    };
    assert_eq!(titles(0)?, "input layer output");
    assert_eq!(titles(1)?, "input layer inner add output");
    assert_eq!(titles(usize::MAX)?, "input layer inner mul(\u{2022}, 0.5) sin add output");

    let svg =
        trace(ty("f32[n]")?, |x| grad(&x, |&x| layer(x).square().sum(..)))?.program().svg()?;
    assert_eq!(texts(&svg, "title").iter().filter(|&&title| title == "layer").count(), 2);
    Ok(())
}

#[test]
fn text_stays_text() -> Result<()> {
    let name = "<script>&]]>\0\n\u{202e}\u{ffff}é";
    let traced = trace(ty("f32[]")?, |x| scope(name, || x.exp()).probe(name))?;
    let svg = traced.with_names(&[name], &[&"long".repeat(1000)])?.program().svg()?;
    let spelled = r"&lt;script&gt;&amp;]]&gt;\0\n\u{202e}\u{ffff}é";
    assert_eq!(texts(&svg, "title")[..2], [spelled; 2]);
    assert!(!svg.contains("<script") && !svg.contains(['\0', '\u{202e}', '\u{ffff}']));
    assert!(svg.contains("lon\u{2026}<") && svg.len() < 4000);
    Ok(())
}

#[test]
fn nothing_overlaps() -> Result<()> {
    let program = Program::from_bytes_with(include_bytes!("version1.lawgrad"), customs)?;
    [0, 2].into_iter().try_for_each(|depth| program.svg_to_depth(depth).map(|x| assert_tidy(&x)))
}

/// The gradient of a chain has a wire from each step to its mirror image.
#[test]
fn size_is_linear_and_limited() -> Result<()> {
    let chain = |len: usize| -> Result<Program> {
        let steps = |&x: &Value| scope("chain", || (0..len).fold(x, |x, _| x.sin()));
        Ok(trace(ty("f32[]")?, |x| grad(&x, steps))?.program().clone())
    };
    let [short, long] = [chain(100)?.svg_to_depth(1)?, chain(1000)?.svg_to_depth(1)?];
    assert_tidy(&short);
    assert!(long.len() < 11 * short.len());
    assert_eq!(chain(5000)?.svg_to_depth(1).unwrap_err().code(), 199);
    assert_eq!(texts(&chain(5000)?.svg()?, "title"), ["input", "chain", "output"]);
    Ok(())
}
