//! What `import` says that it will do to a `.env` file.

use protocol::text::visible;
use scan::import_dotenv::DotenvPlan;
use scan::known_services::KnownKey;

pub fn print_dotenv_plan(plan: &DotenvPlan<'_>) {
    println!("{} ({})", visible(&plan.source.path.to_string_lossy()), plan.source.label);
    for KnownKey { variable, template, .. } in &plan.keys {
        println!(
            "  {variable}: move it to the store, for a preset like `{}` at {}",
            template.name,
            template.base_url()
        );
        println!("    It allows: {}", template.description());
    }
}
