"""From the JSON in results/ to tables, plots and pages."""
