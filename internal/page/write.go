package page

import (
	_ "embed"
	"fmt"
	"html"
	"io"
	"reflect"
	"strings"
	"time"
)

//go:embed style.css
var style string

// document stands in for html/template, whose calls by reflection keep the linker
// from dropping any unused method, which costs the binary 4 MB.
type document struct{ strings.Builder }

// addf adds markup. All arguments but numbers are escaped, for text or a quoted attribute.
func (d *document) addf(markup string, args ...any) {
	for i, arg := range args {
		if v := reflect.ValueOf(arg); !v.CanInt() && !v.CanFloat() {
			args[i] = html.EscapeString(fmt.Sprint(arg))
		}
	}
	fmt.Fprintf(d, markup, args...)
}

// Write writes the page.
func (c Comparison) Write(w io.Writer) error {
	d := new(document)
	d.addf(`<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%s against %s</title>
`, c.Engine, c.Model)
	d.WriteString("<style>\n" + style + "</style>\n</head>\n<body>\n")
	c.addOutputs(d)
	c.addChart(d)
	c.addLayers(d)
	c.addTimes(d)
	d.addf("</body>\n</html>\n")
	_, err := io.WriteString(w, d.String())
	return err
}

func (c Comparison) addOutputs(d *document) {
	d.addf(`<h1>%s against %s</h1>
<p>%d samples on %s. An error is the root mean square of the difference from FP32, over the standard deviation of the FP32 values.</p>
<div class="scroll"><table>
<tr><th class="text">Output<th>Error<th>Cosine<th>Same top-1`, c.Engine, c.Model, c.Samples, c.Device)
	for _, o := range c.Outputs {
		d.addf(`
<tr><td class="name">%s<td>%.4f<td>%.5f<td>`, o.Output, o.Error, o.Cosine)
		if o.Top1 != nil {
			d.addf("%.1f%%", 100**o.Top1)
		}
	}
	d.addf("\n</table></div>\n")
}

func (c Comparison) addChart(d *document) {
	d.addf(`
<h2>Error along the depth</h2>
<p>A dot is a layer's error, with all that earlier layers lost. A bar is its own error: what storing the exact values in its type loses. Click one for its row.</p>
<figure><svg width="100%%" height="240" role="img" aria-label="Each layer's error, in the order of the network">`)
	for _, t := range c.Ticks() {
		d.addf(`
<line class="grid" x1="0" x2="100%%" y1="%[1]v%%" y2="%[1]v%%"/><text x="-8" y="%[1]v%%" dy="4" text-anchor="end">%.3[2]g</text>`, t.Y, t.Value)
	}
	d.addf(`
<text x="0" y="100%%" dy="18">first layer</text><text x="100%%" y="100%%" dy="18" text-anchor="end">last layer</text>`)
	for _, r := range c.Rows() {
		d.addf(`
<a href="#layer%d"><title>%s: error %.4f, own %.4f</title>
<line class="own" x1="%.2f%%" x2="%.2f%%" y1="100%%" y2="%.2f%%"/><circle class="total" cx="%.2f%%" cy="%.2f%%" r="3.5"/></a>`,
			r.Number, r.Layer, r.Error, r.OwnError, r.X, r.X, r.OwnY, r.X, r.Y)
	}
	d.addf("\n</svg></figure>\n")
}

func (c Comparison) addLayers(d *document) {
	d.addf(`
<h2>Layers, worst first</h2>
<p>A histogram counts the FP32 magnitudes above zero, on a logarithmic scale. The line is the clipping point; where each channel has its own, the band spans them.</p>
<div class="scroll"><table>
<tr><th>No.<th class="text">Layer<th class="text">Stores<th>Error<th>Own error<th>Clipped<th class="text">Magnitudes<th>Peak<th>Clips at`)
	for _, r := range c.Worst() {
		band, clipped, clipsAt := r.Clipping(), "", ""
		if band != nil {
			if clipped, clipsAt = fmt.Sprintf("%.4f%%", 100*r.Clipped), fmt.Sprintf("%.3g", r.Range[1]); band.Width > 0 {
				clipsAt = fmt.Sprintf("%.3g to %s", r.Range[0], clipsAt)
			}
		}
		d.addf(`
<tr id="layer%d"><td>%d<td class="name" title="%s, whose result is %s">%s<td class="text">%s
<td>%.4f<td>%.4f<td>%s
<td><svg width="200" height="30" viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true"><polygon class="counts" points="%s"/>`,
			r.Number, r.Number, r.Operator, r.Name, r.Layer, r.Type, r.Error, r.OwnError, clipped, r.Outline())
		if band != nil {
			d.addf(`<rect class="band" x="%.1f" width="%.1f" height="100"/><line class="clip" x1="%.1f" x2="%.1f" y2="100"/>`,
				band.From, band.Width, band.To, band.To)
		}
		d.addf("</svg>\n<td>%.3g<td>%s", r.Peak, clipsAt)
	}
	d.addf("\n</table></div>\n")
}

func (c Comparison) addTimes(d *document) {
	micros := func(t time.Duration) float64 { return float64(t) / float64(time.Microsecond) }
	d.addf(`
<h2>Time per layer</h2>
<p>%.1f µs in all, for the first batch of the data.</p>
<div class="scroll"><table>
<tr><th class="text">Layer<th class="text">Operator<th class="text">Reads<th class="text">Result<th>µs<th>`, micros(c.Total()))
	for _, l := range c.Times() {
		d.addf(`
<tr><td class="name" title="%s">%s<td class="text">%s<td class="text">%s<td class="text">%s<td>%.1f
<td><svg width="260" height="10" aria-hidden="true"><rect class="bar" width="%.1f%%" height="10"/></svg>`,
			l.Tactic, l.Name, l.Operator, l.Precision, l.Shape, micros(l.Time), l.Length)
	}
	d.addf("\n</table></div>\n")
}
