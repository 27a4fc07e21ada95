# The depot and its documents are made up.
goal: >-
  Write a report for the management on whether to replace the depot's diesel vans with electric
  ones. Compare the costs in a table, name the risks, and make a recommendation.
inputs: [sources/]
deliver: [report.docx, report.pdf]
