//! Eager work that is repeated or large, and so is compiled.

use lawgrad_ops::{DType, HostTensor, Result, Tensor, Value, eager, s, vjp};

/// More calls than it takes for the smallest to be compiled.
const REPEATS: usize = 12;

fn counting(shape: [usize; 2]) -> Result<Tensor> {
    Tensor::arange(DType::F32, shape[0] * shape[1])?.reshape(shape)
}

#[test]
fn a_repeated_call_follows_its_arguments() -> Result<()> {
    let x = counting([3, 3])?;
    for _ in 0..REPEATS {
        for row in 0..3 {
            // The rows have one layout, at three offsets.
            let (line, first) = (x.select(0, row)?, 3.0 * row as f32);
            assert_eq!(line.flip(0)?.to_vec::<f32>()?, [first + 2.0, first + 1.0, first]);
            assert_eq!(line.sum(..)?.item::<f32>()?, 3.0 * first + 3.0);
        }
        assert_eq!(x.sum(0)?.to_vec::<f32>()?, [9.0, 12.0, 15.0]);
        assert_eq!(x.sum(1)?.to_vec::<f32>()?, [3.0, 12.0, 21.0]);
        assert_eq!(x.t()?.sum(1)?.to_vec::<f32>()?, [9.0, 12.0, 15.0]);
        for slope in [0.0, -0.0, 0.5] {
            let found = (-&x)?.leaky_relu(slope)?.at(s![0, 2])?;
            assert_eq!(found, Tensor::from_array(-2.0 * slope as f32)?);
            let scaled = eager(&x, |x| (x * slope).at(s![0, 2]))?;
            assert_eq!(scaled, Tensor::from_array(2.0 * slope as f32)?);
        }
    }
    Ok(())
}

#[test]
fn a_plan_keeps_no_operand_and_copies_no_view() -> Result<()> {
    let shares = |a: &HostTensor, b: &HostTensor| {
        a.storage().bytes().as_ptr() == b.storage().bytes().as_ptr()
    };
    let x = counting([300, 400])?;
    for _ in 0..REPEATS {
        let part = x.at(s![..;-2, 1..;3])?.t()?.narrow(0, 1, 5)?;
        let row = x.dynamic_slice(0, Tensor::from_array(-2i64)?, 1)?;
        assert!(shares(&part.to_host()?, &x.to_host()?) && shares(&row.to_host()?, &x.to_host()?));
        assert_eq!(row.at(s![0, 0])?.item::<f32>()?, 298.0 * 400.0);
        eager(&x.var(0, 1)?, |y| (y + Value::constant(&x)).exp().sum(..))?;
    }
    let host = x.to_host()?;
    drop(x);
    assert!(host.storage().is_unique());
    Ok(())
}

#[test]
fn a_compiled_call_fails_as_the_first_did() -> Result<()> {
    let (x, bad) = (counting([600, 500])?, Tensor::from_array([600i64])?);
    let take = |indices: &Tensor| x.index_select(0, indices);
    // The result does not need the value that fails, which comes before an error of types.
    let unused = |indices: &Tensor, axis: isize| {
        eager(&(&x, indices), |(x, indices)| (x.index_select(0, indices), (x * x + x).sum(axis)).1)
    };
    let errors = [take(&bad).unwrap_err(), unused(&bad, 0).unwrap_err()].map(|e| e.to_string());
    for _ in 0..REPEATS {
        let good = Tensor::from_array([599i64])?;
        assert_eq!((take(&good)?.shape(), unused(&good, 0)?.shape()), (&[1, 500][..], &[500][..]));
        assert_eq!(take(&bad).unwrap_err().to_string(), errors[0]);
        assert_eq!(unused(&bad, 0).unwrap_err().to_string(), errors[1]);
        assert_eq!(unused(&bad, 2).unwrap_err().to_string(), errors[1]);
        assert_eq!(unused(&good, 2).unwrap_err().code(), 13);
    }
    Ok(())
}

#[test]
fn a_long_range_counts_exactly() -> Result<()> {
    for (start, end, step) in
        [(0, 20_001, 1), (70_000, -9, -3), (i64::from(i32::MAX) - 17_000, 1 << 31, 1)]
    {
        let expected = (0..).map(|i| start + i * step).take_while(|&n| (end - n) * step > 0);
        let found = Tensor::arange_step(DType::I64, start, end, step)?;
        assert_eq!(found.to_vec::<i64>()?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn the_last_copy_of_a_row_gets_its_gradient() -> Result<()> {
    let operands = (counting([3, 2])?, Tensor::from_array([2i64, 0, -1])?);
    let gradient =
        eager(&operands, |(x, rows)| vjp(&x, &(x + 1), |&new| x.index_copy(0, rows, new)).1)?;
    assert_eq!(gradient, Tensor::from_array([[0f32, 0.0], [1.0, 2.0], [5.0, 6.0]])?);
    Ok(())
}
