//go:build linux

package main

import (
	"fmt"
	"html"
	"strings"
)

// A panel is one group of bars, with its own scale from zero.
type panel struct {
	title string
	bars  []series
}

// chart has no background. Its colours are mid-tones, which show on a light page and on a dark one.
func chart(panels []panel) string {
	const (
		column, labels, longest, row = 420, 160, 180, 20
		ink, accent, neutral         = "#757c86", "#2f81f7", "#8c959f"
		title                        = "Cordon and other sandboxes: median time, shorter is better"
	)
	var body strings.Builder
	text := func(x, y float64, attributes, content string) {
		fmt.Fprintf(&body, "<text x=\"%.0f\" y=\"%.0f\"%s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	text(10, 24, ` font-size="17" font-weight="600"`, title)
	text(10, 44, "", "Each group has its own scale. Times include the sandbox's start.")
	top, bottom := 0.0, 50.0
	for i, p := range panels {
		if i%2 == 0 {
			top = bottom + 28
		}
		left, y, most := float64(10+i%2*column), top, 0.0
		text(left, y, ` font-size="14" font-weight="600"`, p.title)
		for _, bar := range p.bars {
			most = max(most, bar.median())
		}
		for _, bar := range p.bars {
			y += row
			fill, style := neutral, ""
			if strings.HasPrefix(bar.name, ours) {
				fill, style = accent, ` fill="`+accent+`" font-weight="600"`
			}
			width := max(longest*bar.median()/most, 1)
			text(left+labels, y, ` text-anchor="end"`+style, bar.name)
			const rectangle = "<rect x=\"%.0f\" y=\"%.0f\" width=\"%.1f\" height=\"13\" fill=%q/>\n"
			fmt.Fprintf(&body, rectangle, left+labels+8, y-11, width, fill)
			text(left+labels+width+14, y, style, figure(bar.median())+" ms")
		}
		bottom = max(bottom, y+6)
	}
	const page = `<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%[1]d" height="%.0[2]f"
 viewBox="0 0 %[1]d %.0[2]f" font-family="Helvetica, Arial, sans-serif" font-size="13" fill=%[3]q>
<title>%[4]s</title>
%[5]s</svg>
`
	return fmt.Sprintf(page, 2*column+20, bottom+10, ink, title, &body)
}
