#let (ink, muted, navy, accent) = ("$INK", "$MUTED", "$NAVY", "$ACCENT").map(rgb)
#let (hairline, tint) = (0.5pt + rgb("$RULE"), rgb("$TINT"))

#let rule = line(length: 100%, stroke: hairline)
#let right-to-left(body) = { set text(dir: rtl); body }
#let sized(size, body) = { set text(size); set par(leading: 0.55em); body }
#let picture(body, width, alt) = box(layout(room => {
  let size = measure(body)
  let factor = calc.min(calc.min(width, room.width) / size.width, 600pt / size.height)
  set image(alt: alt)
  scale(factor * 100%, reflow: true, box(width: size.width, height: size.height, body))
}))

#let styled(style, body) = block(
  width: 100%,
  sticky: style in ("Chart Title", "Captioned Figure"),
  ..if style == "Source" { (spacing: 0.8em) },
  if style == "Chart Title" { v(0.4em); strong(text(navy, body)) }
  else if style == "Caption" { align(center, text(9pt, muted, body)) }
  else if style == "Source" { text(9pt, body) }
  else { align(center, body) },
)

#let report(title, sideways, han, body) = {
  set document(title: title)
  set page(
    paper: "a4",
    flipped: sideways,
    margin: 2.5cm,
    footer: context text(8pt, muted, grid(
      columns: (1fr, auto),
      gutter: 2em,
      if here().page() > 1 and title.len() < 200 { title },
      counter(page).display("1 / 1", both: true),
    )),
  )
  let east = "Noto Sans CJK " + (zh: "SC", ja: "JP", ko: "KR").at(han)
  let scripts = ("Arabic", "Hebrew", "Devanagari", "Thai").map(name => "Noto Sans " + name)
  let latin = ("Noto Sans", "$OFFICE_FONT", "Liberation Sans")
  set text(10pt, ink, font: (..latin, ..scripts, east, "DejaVu Sans", "Libertinus Serif"))
  // A reader that copies or searches the text must find its letters, and its signs as typed.
  set text(ligatures: false, hyphenate: false)
  set par(leading: 0.75em, spacing: 1.3em)
  set list(indent: 0.6em, body-indent: 0.7em, spacing: 1em)
  set enum(indent: 0.4em, body-indent: 0.6em, spacing: 1em)

  show heading: set text(navy)
  show heading: set block(above: 20pt, below: 10pt)
  show heading: set par(leading: 0.55em)
  show heading.where(level: 1): set text(22pt)
  show heading.where(level: 1): set block(
    width: 100%, below: 16pt, inset: (bottom: 11pt), stroke: (bottom: 1.5pt + accent),
  )
  show heading.where(level: 2): set text(14pt)
  show heading.where(level: 3): set text(11.5pt, accent)
  show link: set text(accent)
  show raw.where(block: true): set block(width: 100%, fill: tint, inset: 9pt)
  show quote: it => block(width: 100%, fill: tint, inset: 10pt, it.body)
  show footnote.entry: set text(8.5pt)
  // An address or a hash may break anywhere, and so stays on the page or in its cell.
  let breakable(word) = word.text.clusters().map(box).join()
  show regex("[!-~]{60,}"): breakable
  show selector(table).or(heading): it => { show regex("[!-~]{28,}"): breakable; it }

  // Pandoc puts each table in a centred figure.
  show figure: it => block(width: 100%, it.body)
  show figure: set block(breakable: true)
  show table: set align(start)
  set table(
    inset: (x: 0.65em, y: 0.7em),
    stroke: (x: none, y: hairline),
    fill: (_, row) => if row == 0 { navy } else if calc.even(row) { tint },
  )
  set table.hline(stroke: none)
  show table.cell.where(y: 0): set text(white, weight: "bold")
  show table.cell.where(y: 0): it => { show link: set text(white); it }
  body
}
