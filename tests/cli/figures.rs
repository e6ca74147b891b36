//! `--plot`.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

use crate::*;

fn draw_figure(table: &str, options: &str) -> String {
    let directory = TestDirectory::from_file("t.csv", table);
    directory.run_command(&format!("fit t.csv --plot p.svg {options}"));
    directory.read_file("p.svg")
}

/// The position and the color of each row's circle.
fn parse_points(svg: &str) -> Vec<(f64, f64, &str)> {
    let lines = svg.lines().skip_while(|line| !line.contains("class=\"rows\"")).skip(1);
    let attributes = lines.take_while(|&line| line != "</g>").map(|line| line.split('"').collect::<Vec<_>>());
    attributes.map(|values| (values[1].parse().unwrap(), values[3].parse().unwrap(), values[7])).collect()
}

/// The vertices of each path that contains `pattern`.
fn parse_paths(svg: &str, pattern: &str) -> Vec<Vec<[f64; 2]>> {
    let parse_path = |line: &str| {
        let numbers =
            line.split('"').nth(1).unwrap().split(['M', 'L', ' ', 'z']).filter_map(|text| text.parse().ok());
        numbers.collect::<Vec<f64>>().as_chunks().0.to_vec()
    };
    svg.lines().filter(|line| line.starts_with("<path") && line.contains(pattern)).map(parse_path).collect()
}

fn generate_wide_table(column_count: usize) -> String {
    let format_row = |i: usize| (0..column_count).map(move |j| ((i * j * j + i * i) % 101).to_string());
    (1..=30).map(|i| format_row(i).collect::<Vec<_>>().join(",") + "\n").collect()
}

#[test]
fn genuine_and_counterfeit_notes_are_separated() {
    let svg = draw_figure(BANKNOTES, "--color Status");
    for text in ["PC1 (66.8%", "PC2 (20.8%", ">genuine<", ">counterfeit<", ">Diagonal<"] {
        assert!(svg.contains(text), "{text}");
    }
    let mut points = parse_points(&svg);
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (left_points, right_points) = points.split_at(100);
    assert!(left_points.iter().all(|point| point.2 == left_points[0].2));
    assert!(right_points.len() == 100 && right_points.iter().all(|point| point.2 != left_points[0].2));
}

#[test]
fn the_figure_in_the_docs_is_current() {
    assert_figure_is_current(&draw_figure(BANKNOTES, "--color Status"), "banknote.svg");
}

#[test]
fn the_point_sample_retains_an_outlier() {
    let table = repeat_sample_rows(200_000, |_| "regular".into()) + "outlier,10,60\n";
    let svg = draw_figure(&table, "--color name");
    assert!(svg.len() < 250_000 && svg.contains("3010 of 200001 rows") && svg.contains(">outlier<"));
}

#[test]
fn the_counts_of_arrows_and_bars_are_limited() {
    let table = generate_wide_table(1000);
    for (options, arrow_count) in [
        ("", 10),
        ("--arrows 25", 25),
        ("--arrows 0", 0),
        ("--plot-type circle", 30),
        ("--plot-type scores", 0),
    ] {
        assert_eq!(draw_figure(&table, options).matches("arrowhead").count(), arrow_count);
    }
    let svg = draw_figure(&table, "-k 2");
    assert!(svg.contains("10 of 1000 variables") && svg.contains("first 12 of 30"));
}

#[test]
fn the_scree_plot_shows_discarded_components_and_the_cumulative_percentage() {
    let svg = draw_figure(ARRESTS, "--standardize -k 2 --plot-type scree");
    assert_eq!(["\"kept\"", "\"discarded\""].map(|class| svg.matches(class).count()), [2, 2]);
    // The proportions of R's summary(prcomp(USArrests, scale = TRUE)).
    assert!([">62.0<", ">24.7<", ">8.9<", ">4.3<"].iter().all(|text| svg.contains(text)));
    let (vertices, baseline) =
        (&parse_paths(&svg, "\"cumulative\"")[0], parse_paths(&svg, "\"kept\"")[0][2][1]);
    let fractions: Vec<_> =
        vertices.iter().map(|[_, y]| (baseline - y) / (baseline - vertices[3][1])).collect();
    assert_close(&fractions, &[0.6201, 0.8675, 0.9566, 1.0], 1e-3);
}

#[test]
fn axes_select_the_components() {
    let svg = draw_figure(ARRESTS, "--standardize --axes 3,4 --plot-type scores --plot-size 800x600");
    assert!(
        svg.contains("PC3 (8.9%")
            && svg.contains("PC4 (4.3%")
            && svg.contains("width=\"800\" height=\"600\"")
    );
    TestDirectory::from_file("t.csv", ARRESTS)
        .assert_fails_with("fit t.csv -k 2 --plot p.svg --axes 3,4", "needs component 4");
}

#[test]
fn the_arrows_of_two_variables_end_on_the_correlation_circle() {
    let svg = draw_figure(ARRESTS, "--columns Murder,Rape --plot-type circle");
    let circle_attributes: Vec<f64> = svg
        .lines()
        .find(|line| line.starts_with("<circle"))
        .unwrap()
        .split('"')
        .filter_map(|text| text.parse().ok())
        .collect();
    let arrow_lengths: Vec<_> = parse_paths(&svg, "arrowhead")
        .iter()
        .map(|arrowhead| {
            (arrowhead[0][0] - circle_attributes[0]).hypot(arrowhead[0][1] - circle_attributes[1])
        })
        .collect();
    assert_close(&arrow_lengths, &[circle_attributes[2]; 2], 0.2);
}

#[test]
fn an_ellipse_has_the_radius_of_the_chi_squared_quantile() {
    // The points at y = ±3 are 3/√6 standard deviations from the mean, and χ²(2, 0.95) = 5.991.
    let svg = draw_figure(SAMPLE_TABLE, "--ellipses --plot-type scores");
    let compute_range = |values: Vec<f64>| {
        values.iter().copied().fold(f64::MIN, f64::max) - values.iter().copied().fold(f64::MAX, f64::min)
    };
    let ellipse_width =
        compute_range(parse_paths(&svg, "\"ellipse\"")[0].iter().map(|vertex| vertex[0]).collect());
    let point_width = compute_range(parse_points(&svg).iter().map(|point| point.0).collect());
    assert_close(&[ellipse_width / point_width], &[(5.991f64 * 6.0).sqrt() / 3.0], 2e-3);
    assert_eq!(draw_figure(BANKNOTES, "--ellipses --color Status").matches("\"ellipse\"").count(), 2);
}

#[test]
fn a_continuous_color_column_is_a_gradient_and_not_a_feature() {
    let svg = draw_figure(ARRESTS, "--color UrbanPop");
    assert!(svg.contains(">91<") && svg.contains(">32<") && svg.contains(">Alaska<"));
    assert_eq!(svg.matches(">UrbanPop<").count(), 1);
}

#[test]
fn repeated_integer_codes_are_groups_regardless_of_their_values() {
    for (first_code, code_count, has_groups) in
        [(101, 12, true), (0, 40, true), (18, 40, false), (101, 240, false)]
    {
        let table = repeat_sample_rows(240, |i| (first_code + i % code_count).to_string());
        // The legend of a gradient has five values, and the second code is not among them.
        let legend_entry = format!(r#"" >{}</text>"#, first_code + 1);
        assert_eq!(draw_figure(&table, "--color name").contains(&legend_entry), has_groups, "{code_count}");
    }
}

#[test]
fn degenerate_fits_are_drawn_inside_the_frame() {
    for (table, options) in [
        (SAMPLE_TABLE, "-k 1"),
        (SAMPLE_TABLE, "--whiten"),
        (SAMPLE_TABLE, "--no-center"),
        ("x,y\n1,1\n1,1\n", ""),
        ("x,y\n1,2\n2,4\n3,6\n", "--ellipses"),
        ("x,y\n1e-140,0\n2e-140,3e-140\n0,0\n", ""),
    ] {
        let svg = draw_figure(table, options);
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
        let frame = parse_paths(&svg, "z\" fill=\"none\"").pop().unwrap();
        let is_inside = |&(x, y, _): &(f64, f64, &str)| {
            (frame[0][0]..frame[2][0]).contains(&x) && (frame[0][1]..frame[2][1]).contains(&y)
        };
        assert_eq!(parse_points(&svg).into_iter().filter(is_inside).count(), table.lines().count() - 1);
    }
}

#[test]
fn names_are_escaped() {
    let svg = draw_figure("<g>,<script>,a&b\n</text>\x01,1,2\nx,2,1\ny,4,4\n", "--color <g>");
    for text in [">&lt;g&gt;<", ">&lt;script&gt;<", ">a&amp;b<", ">&lt;/text&gt;\\u{1}<"] {
        assert!(svg.contains(text), "{text}");
    }
}

#[test]
fn a_png_has_the_requested_size_or_names_its_cargo_feature() {
    let (directory, args) = (
        TestDirectory::from_file("t.csv", SAMPLE_TABLE),
        "fit t.csv --plot p.png --plot-size 400x300 --dpi 192",
    );
    if !cfg!(feature = "png") {
        return directory.assert_fails_with(args, "--features png");
    }
    directory.run_command(args);
    let png = fs::read(directory.get_path("p.png")).unwrap();
    assert_eq!(
        (&png[..4], &png[16..24]),
        (&b"\x89PNG"[..], &[800u32, 600].map(u32::to_be_bytes).concat()[..])
    );
}

#[test]
fn a_transposed_count_matrix_is_colored_from_annotations() {
    // Each of five cell types expresses its own block of 40 genes. The first two types have the highest
    // rates, so PC1 and PC2 separate them from the rest, and PC3 and PC4 separate the other three.
    let (cell_types, expression_rates, gene_count, cell_count) =
        (["T", "B", "NK", "monocyte", "dendritic"], [30, 22, 14, 12, 10], 200, 400);
    let (mut rng, mut entries) = (Xoshiro256PlusPlus::seed_from_u64(1), Vec::new());
    for (cell_index, gene_index) in
        (0..cell_count).flat_map(|cell_index| (0..gene_count).map(move |gene_index| (cell_index, gene_index)))
    {
        let expression_percentage =
            if gene_index / 40 == cell_index % 5 { expression_rates[cell_index % 5] } else { 1 };
        let read_count = (0..12).filter(|_| rng.next_u32() % 100 < expression_percentage).count();
        entries.extend(
            (read_count > 0).then(|| format!("{} {} {read_count}\n", gene_index + 1, cell_index + 1)),
        );
    }
    let matrix_text = format!(
        "%%MatrixMarket matrix coordinate integer general\n{gene_count} {cell_count} {}\n{}",
        entries.len(),
        entries.concat()
    );
    let annotations: String = (0..cell_count)
        .rev()
        .map(|cell_index| format!("AAC{cell_index}-1,{}\n", cell_types[cell_index % 5]))
        .collect();
    let directory = TestDirectory::from_file("matrix.mtx.gz", compress_gzip(matrix_text))
        .with_file(
            "barcodes.tsv",
            (0..cell_count).map(|cell_index| format!("AAC{cell_index}-1\n")).collect::<String>(),
        )
        .with_file(
            "features.tsv",
            (0..gene_count)
                .map(|gene_index| format!("G{gene_index}\tsymbol\tGene Expression\n"))
                .collect::<String>(),
        )
        .with_file("cells.csv", format!("barcode,cell_type\n{annotations}"));
    directory.run_command(
        "fit matrix.mtx.gz --transpose --column-names features.tsv --annotations barcodes.tsv --annotations cells.csv \
         -k 4 --plot p.svg --plot-type scores --axes 3,4 --color cell_type --ellipses --scores s.csv",
    );
    let (svg, scores) = (directory.read_file("p.svg"), directory.read_file("s.csv"));
    assert_eq!((get_column(&scores, "barcodes")[7], get_column(&scores, "cell_type")[7]), ("AAC7-1", "NK"));
    // The 80 points with the largest PC3 scores have the same cell type.
    let mut points = parse_points(&svg);
    points.sort_by(|a, b| b.0.total_cmp(&a.0));
    assert!(svg.contains(">PC3 (") && points[..80].iter().all(|point| point.2 == points[0].2));
    assert_figure_is_current(&svg, "cells.svg");
}

#[test]
fn shortened_names_that_differ_in_the_middle_remain_distinct() {
    let names =
        ["Na", "Mg"].map(|element| format!("Concentration of dissolved {element} in the sample (mg/L)"));
    let table = SAMPLE_TABLE.replace("x,y", &names.join(","));
    let tables = TestDirectory::from_file("t.csv", &table).run_command("fit t.csv").0;
    for output in [draw_figure(&table, ""), tables] {
        assert!(output.contains("…Na in") && output.contains("…Mg in"), "{output}");
    }
}
