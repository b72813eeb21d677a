input: {path: today.csv, delimiter: ";"}
drift: {columns: [p, age], reference: {sql: "SELECT * FROM ml.train WHERE year = 2026"}}
output: {report: drift.html}
