//! Eager calls that are much like earlier ones, whose setup is kept or skipped.

use lawgrad_ops::{DType, Result, Tensor};

use crate::vector;

#[test]
fn calls_of_one_shape_differ_by_layout_dtype_and_axis() -> Result<()> {
    let cells = vector(&[1, 2, 3, 4, 5, 6, 7, 8]).reshape([2, 2, 2])?;
    let [a, b] = [cells.select(0, 0)?, cells.select(0, 1)?];
    for _ in 0..2 {
        assert_eq!(a.matmul(&a)?, Tensor::from_array([[7, 10], [15, 22]])?);
        assert_eq!(a.matmul(&b)?, Tensor::from_array([[19, 22], [43, 50]])?);
        assert_eq!(a.matmul(a.t()?)?, Tensor::from_array([[5, 11], [11, 25]])?);
        let floats = a.cast(DType::F32)?;
        assert_eq!(floats.matmul(&floats)?, Tensor::from_array([[7f32, 10.], [15., 22.]])?);
        assert_eq!(floats.matmul(&a).unwrap_err().code(), a.matmul(&floats).unwrap_err().code());
        assert_eq!([floats.sum(0)?, floats.sum(1)?], [vector(&[4f32, 6.]), vector(&[3f32, 7.])]);
    }
    Ok(())
}

#[test]
fn a_repeated_call_reads_new_data_and_reports_its_faults() -> Result<()> {
    let x = Tensor::from_array([[6, 8], [10, 12]])?;
    let fault = (&x / &vector(&[2, 0])).unwrap_err();
    assert_eq!((&x / &vector(&[2, 4]))?, Tensor::from_array([[3, 2], [5, 3]])?);
    assert_eq!((&x / &vector(&[2, 0])).unwrap_err().message(), fault.message());
    Ok(())
}

#[test]
fn operands_of_one_layout_count_only_their_own_cells() -> Result<()> {
    let (x, y) = (Tensor::from_array([[6, 8], [10, 12]])?, Tensor::from_array([[2, 4], [0, 1]])?);
    assert_eq!((&x.t()? - &y.t()?)?, Tensor::from_array([[4, 10], [4, 11]])?);
    assert_eq!((&x.t()? - &y)?, Tensor::from_array([[4, 6], [8, 11]])?);
    assert_eq!((&x.select(0, 0)? / &y.select(0, 0)?)?, vector(&[3, 2]));
    assert_eq!((&x.select(0, 0)? - &y.select(0, 1)?)?, vector(&[6, 7]));
    Ok(())
}
