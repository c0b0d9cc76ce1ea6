"""One report for people and programs: `check`, /api/report and the status page all show it."""
