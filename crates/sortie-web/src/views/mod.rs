//! The views of a run that the report and the site share. The failures, the preview and the graph are plain markup.
//! `views.js` draws the grid and the timeline from data, a screenful at a time.

mod graph;
mod grid;
mod text;
mod timeline;

use serde_json::{Value, json};
use sortie_journal::report::RunReport;
use sortie_journal::state::StepState;
use sortie_text::clean;
use sortie_text::tasks::TaskView;

use grid::Grid;
pub(crate) use grid::{CONTROLLER, describe};
pub(crate) use text::lines;
use timeline::Drawing;
pub use timeline::Timeline;

pub(crate) const SCRIPT: &str = include_str!("views.js");
pub(crate) const STYLE: &str = include_str!("views.css");

pub(crate) struct Views {
    grid: Grid,
    drawing: Drawing,
    /// What `views.html` reads.
    pub context: Value,
}

impl Views {
    /// The failures, and also the preview, are cut to about `bytes`. `cell_text` gives each cell of the grid its text.
    pub fn of(
        run: &RunReport,
        timeline: &Timeline,
        bytes: usize,
        cell_text: impl FnMut(&[TaskView], StepState) -> String,
    ) -> Self {
        let grid = Grid::of(run, cell_text);
        let (drawing, critical_path) = timeline.draw(run, &grid);
        let context = json!({
            "error": run.error.as_deref().map(clean),
            "failures": text::failures(run, bytes),
            "preview": run.dry_run.then(|| text::preview(run, bytes)),
            "graph": graph::lay_out(run, &grid),
            "critical_path": critical_path,
        });
        Self { grid, drawing, context }
    }

    /// All that `views.js` draws, as the text of a script element.
    pub fn data(&self) -> String {
        script_data(&self.grid, &self.drawing)
    }

    /// The same for the worst of the hosts that match `search`. It has about `cells` cells, and as many bars.
    pub fn narrowed_data(&self, search: &str, cells: usize) -> String {
        let most = (cells / self.grid.columns.len().max(1)).clamp(10, 200);
        let (grid, rows) = self.grid.narrowed(search, most);
        script_data(&grid, &self.drawing.narrowed(&rows, cells))
    }
}

fn script_data(grid: &Grid, timeline: &Drawing) -> String {
    // Inside a script element, only `<` can end the data early.
    let data = json!({"grid": grid, "timeline": timeline}).to_string().replace('<', "\\u003c");
    sortie_text::terminal_safe_json(data)
}
