//! Rasterizes a figure with the system's fonts.

use anyhow::{Context, Result, ensure};
use resvg::tiny_skia::{Pixmap, Transform};
use resvg::usvg::{FontdbResolver, Options, Resolvers, Tree, fontdb};

/// The resolution of an SVG pixel.
const SVG_DPI: f32 = 96.0;
/// The maximum image size in pixels: 400 MB of RGBA.
const MAX_PIXEL_COUNT: f32 = 1e8;

pub fn render_png(svg: &str, dpi: u32) -> Result<Vec<u8>> {
    let mut fonts = fontdb::Database::new();
    fonts.load_system_fonts();
    // The generic family applies only if none of the figure's named fonts is installed.
    let family = fonts.faces().find_map(|face| Some(face.families.first()?.0.clone()));
    fonts.set_sans_serif_family(
        family.context("--plot with .png requires a font, but none is installed; use .svg instead")?,
    );

    let resolvers = Resolvers { font: &FontdbResolver::new(|| fonts), ..Resolvers::default() };
    let tree = Tree::from_str(svg, &Options::default(), &resolvers)?;
    let scale = dpi as f32 / SVG_DPI;
    let [width, height] = [tree.size().width(), tree.size().height()].map(|length| (length * scale).round());
    ensure!(
        width * height <= MAX_PIXEL_COUNT,
        "--plot-size and --dpi give {width} x {height} pixels, expected at most {MAX_PIXEL_COUNT} in total"
    );
    let mut pixmap = Pixmap::new(width as u32, height as u32)
        .with_context(|| format!("cannot create an image of {width} x {height} pixels"))?;
    resvg::render(&tree, Transform::from_scale(scale, scale), &mut pixmap.as_mut());
    Ok(pixmap.encode_png()?)
}
