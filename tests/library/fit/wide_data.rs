//! Many components of wide data, whose axes are orthonormalized only after loss of orthogonality.

use crate::support::*;
use hotelling::{Mat, Pca, Real};

test_both_types!(many_components_of_wide_data_are_orthonormal);

fn many_components_of_wide_data_are_orthonormal<T: Real>() {
    let (row_count, column_count) = (141, 1203);
    run_cases([1e-1, 1e-2, 1e-3, 1e-4, 1e-6], |min_variance| {
        let expected_variances = build_geometric_sequence(row_count - 1, min_variance);
        let x: Mat<T> = cast_matrix(&generate_with_spectrum(row_count, column_count, &expected_variances, 1));
        let transposed = x.view().transpose().to_mat();
        let all_options = [Pca::new(), Pca::new().components(30), Pca::new().variance_fraction(0.99)];
        for (pca, view) in
            all_options.iter().flat_map(|pca| [(pca, x.view()), (pca, transposed.view().transpose())])
        {
            let model = pca.fit(view).unwrap();
            assert_model_invariants::<T>(&model);
            let signal_count = model.n_components().min(row_count - 1);
            let (actual, expected) =
                (&model.explained_variance()[..signal_count], &expected_variances[..signal_count]);
            assert_close_relative(actual, expected, get_relative_tolerance::<T>());
            assert!(model.verify(view).unwrap().holds());
        }
    });
}
