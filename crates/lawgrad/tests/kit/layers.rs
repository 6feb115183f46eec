//! Each layer and loss: its weights' names and shapes, its values, its gradients and its initialiser.

use lawgrad::{Attention, Conv, Result, Values, nn::*, prelude::*, tree::Role};

use crate::{compare, part};

const TOLERANCE: f64 = 1e-5;

/// Loads PyTorch's weights into `fresh`, and compares `forward` with PyTorch's on inputs of `types`.
/// Eager and compiled code must give the same bits, and the first input's axes may have names.
fn check<M, V>(
    case: &str,
    fresh: M,
    types: &[&str],
    forward: fn(&mut V, &[Value]) -> Vec<Value>,
) -> Result<()>
where
    M: Tree<Tensor, With<Tensor> = M, With<Value> = V>,
    M::With<lawgrad::Type>: Tree<lawgrad::Type, With<Tensor> = M, With<Value> = V>,
    V: Values<With<Tensor> = M> + Send + Sync + 'static,
{
    let names = (0..).map(|axis| format!("axis{axis}: "));
    let pieces = types[0].split_inclusive(['[', ',']).map(str::trim);
    let named =
        String::from_iter(pieces.zip(names).map(|(piece, name)| match piece.ends_with(']') {
            true => piece.to_owned(),
            false => format!("{piece}{name}"),
        }));
    let types = types.iter().map(|text| ty(text)).collect::<Result<Vec<_>>>()?;
    let given = (part(case, "before")?.load(&fresh)?, part(case, "inputs")?.load(&types)?);
    let run = |mut given: (V, Vec<Value>)| {
        let mut outputs = Vec::new();
        let (_, slopes) = value_and_grad(&mut given, |(layer, inputs)| {
            outputs = forward(layer, inputs);
            let rows = outputs.iter().map(|y| y.reshape([-1]));
            let terms = rows.map(|y| y.dot(Value::arange(DType::F32, y.size(0)).cos()));
            Value::stack(&Vec::from_iter(terms), 0).sum(..)
        });
        (outputs, given.0, slopes)
    };
    trace((fresh.types(), [&[ty(&named)?], &types[1..]].concat()), run)?;
    let found = trace((fresh.types(), types), run)?.compile(Device::Cpu)?.run(&given)?;
    let eagerly = eager(&given, run)?;
    for (compiled, eagerly) in found.leaves().iter().zip(eagerly.leaves()) {
        assert_eq!(compiled.leaf, eagerly.leaf, "{case}: {}", compiled.path);
    }
    let (outputs, after, (slopes, input_slopes)) = found;
    let parameters = slopes.leaves().iter().filter(|x| x.role == Role::Parameter).count();
    assert_eq!(compare(case, "outputs", &outputs, TOLERANCE)?, outputs.len());
    assert_eq!(compare(case, "after", &after, TOLERANCE)?, after.leaves().len());
    assert_eq!(compare(case, "slopes", &slopes, TOLERANCE)?, parameters);
    assert!(compare(case, "input_slopes", &input_slopes, TOLERANCE)? + parameters > 0);
    Ok(())
}

/// `check`, for a layer whose `forward` takes one input.
macro_rules! plain {
    ($case:literal, $fresh:expr, $type:literal) => {
        check($case, $fresh, &[$type], |layer, x| vec![layer.forward(x[0])])?
    };
}

#[test]
fn linear_and_embedding_are_those_of_pytorch() -> Result<()> {
    let g = &mut Generator::new(0);
    plain!("linear", Linear::new(4, 3, g)?, "f32[b, n, 4]");
    plain!("embedding", Embedding::new(5, 3, g)?, "i64[b, n]");
    plain!("embedding_padded", Embedding::new(5, 3, g)?.with_padding(2)?, "i64[b, n]");
    Ok(())
}

#[test]
fn convolutions_are_those_of_pytorch() -> Result<()> {
    let g = &mut Generator::new(0);
    plain!("conv1d", Conv1d::new(2, 3, 3, Conv::new().stride(2).padding(1), g)?, "f32[b, 2, n]");
    let options = Conv::new().padding(1).dilation(2).groups(2);
    plain!("conv2d", Conv2d::new(4, 2, [2, 3], options, g)?, "f32[b, 4, h, w]");
    plain!("conv3d", Conv3d::new(1, 2, 2, Conv::new(), g)?.without_bias(), "f32[b, 1, d, h, w]");
    let options = Conv::new().stride(2).padding(1).output_padding(1).groups(2);
    plain!("transpose1d", ConvTranspose1d::new(4, 6, 3, options, g)?, "f32[b, 4, n]");
    let options = Conv::new().stride(2);
    plain!("transpose2d", ConvTranspose2d::new(2, 3, 2, options, g)?, "f32[b, 2, h, w]");
    plain!("transpose3d", ConvTranspose3d::new(2, 1, 2, Conv::new(), g)?, "f32[b, 2, d, h, w]");
    Ok(())
}

#[test]
fn norms_are_those_of_pytorch() -> Result<()> {
    plain!("layer_norm", LayerNorm::new(5)?, "f32[b, n, 5]");
    plain!("rms_norm", RmsNorm::new(5)?, "f32[b, n, 5]");
    plain!("group_norm", GroupNorm::new(2, 6)?, "f32[b, 6, h, w]");
    plain!("group_norm_flat", GroupNorm::new(2, 8)?, "f32[b, 8]");
    let training = |norm: &mut BatchNorm, x: &[Value]| {
        let mut generator = Generator::new(0).map_leaves(&mut Value::constant);
        vec![norm.forward(x[0], &Mode::training(&mut generator))]
    };
    check("batch_norm1d", BatchNorm::new(3)?, &["f32[b, 3]"], training)?;
    let quick = BatchNorm { momentum: 0.3, ..BatchNorm::new(3)? };
    check("batch_norm2d", quick, &["f32[b, 3, h, w]"], training)?;
    check("batch_norm_evaluation", BatchNorm::new(3)?, &["f32[b, 3, h, w]"], |norm, x| {
        vec![norm.forward(x[0], &Mode::evaluation())]
    })
}

#[test]
fn attention_is_that_of_pytorch() -> Result<()> {
    let fresh = MultiheadAttention::new(6, 2, &mut Generator::new(0))?;
    check("attention", fresh.clone(), &["f32[b, n, 6]"], |layer, x| {
        vec![layer.forward(x[0], None, Attention::CAUSAL)]
    })?;
    let types = ["f32[b, n, 6]", "f32[b, m, 6]", "bool[b, m]"];
    check("cross_attention", fresh, &types, |layer, x| {
        vec![layer.cross(x[0], x[1], Some(x[2].at(s![.., None, None, ..])), Attention::default())]
    })
}

#[test]
fn recurrent_cells_are_those_of_pytorch() -> Result<()> {
    let (g, types) = (&mut Generator::new(0), ["f32[b, 3]", "f32[b, 2]", "f32[b, 2]"]);
    check("lstm_cell", LstmCell::new(3, 2, g)?, &types, |cell, x| {
        <[_; 2]>::from(cell.forward(x[0], (x[1], x[2]))).into()
    })?;
    check("gru_cell", GruCell::new(3, 2, g)?, &types[..2], |cell, x| vec![cell.forward(x[0], x[1])])
}

#[test]
fn recurrent_networks_are_those_of_pytorch() -> Result<()> {
    let g = &mut Generator::new(0);
    let types = ["f32[b, n, 3]", "i64[b]", "f32[4, b, 2]", "f32[4, b, 2]"];
    check("lstm", Lstm::new(3, 2, 1, g)?, &types[..1], |lstm, x| {
        let (outputs, (hidden, cell)) = lstm.forward(x[0]);
        vec![outputs, hidden, cell]
    })?;
    check("gru", Gru::new(3, 2, 2, g)?.without_bias(), &types[..1], |gru, x| {
        <[_; 2]>::from(gru.forward(x[0])).into()
    })?;
    check("lstm_packed", Lstm::bidirectional(3, 2, 2, g)?, &types, |lstm, x| {
        let (outputs, (hidden, cell)) = lstm.forward_from(x[0], Some((x[2], x[3])), Some(x[1]));
        vec![outputs, hidden, cell]
    })?;
    check("gru_packed", Gru::bidirectional(3, 2, 2, g)?, &types[..3], |gru, x| {
        <[_; 2]>::from(gru.forward_from(x[0], Some(x[2]), Some(x[1]))).into()
    })
}

#[test]
fn losses_are_those_of_pytorch() -> Result<()> {
    let pair = ["f32[b, 3]"; 2];
    check("mse", (), &pair, |(), x| vec![x[0].mse_loss(x[1]), x[0].mse_loss_each(x[1])])?;
    check("l1", (), &pair, |(), x| vec![x[0].l1_loss(x[1]), x[0].l1_loss_each(x[1])])?;
    check("huber", (), &pair, |(), x| {
        vec![x[0].huber_loss(x[1], 0.7), x[0].huber_loss_each(x[1], 0.7)]
    })?;
    check("binary", (), &pair, |(), x| {
        vec![x[0].binary_cross_entropy(x[1]), x[0].binary_cross_entropy_each(x[1])]
    })?;
    check("binary_logits", (), &pair, |(), x| {
        let each = x[0].binary_cross_entropy_with_logits_each(x[1]);
        vec![x[0].binary_cross_entropy_with_logits(x[1]), each]
    })?;
    check("kl", (), &pair, |(), x| vec![x[0].kl_div(x[1])])?;
    check("soft", (), &pair, |(), x| vec![x[0].cross_entropy_soft(x[1])])?;
    let types = ["f32[b, 3, n]", "i64[b, n]", "f32[3]"];
    check("nll", (), &types[..2], |(), x| vec![x[0].nll_loss(x[1])])?;
    check("smoothed", (), &types[..2], |(), x| vec![x[0].cross_entropy_smoothed(x[1], 0.2)])?;
    check("weighted", (), &types, |(), x| vec![x[0].cross_entropy_weighted(x[1], x[2])])
}

/// Each random weight has 800 elements or more, so its mean has a deviation below 0.036 of its root
/// mean square, which itself has one below 0.016. The greatest of 9,000 normal draws has one of 0.08.
fn check_initial(case: &str, fresh: &impl Tree<Tensor>) -> Result<()> {
    let (summaries, leaves) = (part(&format!("initial_{case}"), "summary")?, fresh.leaves());
    assert_eq!(summaries.names().len(), leaves.len());
    for entry in leaves {
        let found = eager(entry.leaf, |x| {
            let x = x.cast(DType::F32);
            Value::stack(&[x.mean(..), x.square().mean(..).sqrt(), x.abs().max(..)], 0)
        })?;
        let (found, expected) =
            (found.to_vec::<f32>()?, summaries.get(&entry.path)?.to_vec::<f32>()?);
        let slack = [0.2 * expected[1], 0.09 * expected[1], 0.3 * expected[2]];
        let close = (0..3).all(|index| (found[index] - expected[index]).abs() <= slack[index]);
        assert!(close, "{case}: {} has {found:?}, and not {expected:?}", entry.path);
    }
    Ok(())
}

#[test]
fn initial_weights_are_distributed_as_in_pytorch() -> Result<()> {
    let g = &mut Generator::new(0);
    check_initial("linear", &Linear::new(20, 900, g)?)?;
    check_initial("embedding", &Embedding::new(100, 90, g)?)?;
    check_initial("conv", &Conv2d::new(6, 900, [2, 3], Conv::new().groups(3), g)?)?;
    check_initial("transpose", &ConvTranspose1d::new(6, 900, 5, Conv::new().groups(3), g)?)?;
    check_initial("layer_norm", &LayerNorm::new(3)?)?;
    check_initial("rms_norm", &RmsNorm::new(3)?)?;
    check_initial("group_norm", &GroupNorm::new(2, 4)?)?;
    check_initial("batch_norm", &BatchNorm::new(3)?)?;
    check_initial("attention", &MultiheadAttention::new(40, 4, g)?)?;
    check_initial("lstm_cell", &LstmCell::new(3, 200, g)?)?;
    check_initial("gru_cell", &GruCell::new(3, 300, g)?)
}
