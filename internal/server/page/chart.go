package page

// A Chart is a stacked bar chart of counts over time.
type Chart struct {
	// Label describes the chart to a screen reader.
	Label string
	// Bars share the width evenly. An empty one leaves a gap.
	Bars []Bar
	// Left, Middle and Right label the time axis.
	Left, Middle, Right string
}

// A Bar is one span of time. Its parts are stacked from the bottom up.
type Bar struct {
	// Title is the bar's tooltip.
	Title string
	Parts []Part
}

// A Part is a count, and the CSS class that colours it.
type Part struct {
	Class string
	Count int
}

// A Plot is a chart laid out in the units of the page's SVG.
type Plot struct {
	// Top is the count at the top of the axis, and Half the one in its middle.
	Top, Half int
	Stacks    []Stack
}

// A Stack is a bar that is not empty, laid out.
type Stack struct {
	Title    string
	X, Width float64
	Boxes    []Box
}

// A Box is a part, laid out.
type Box struct {
	Class     string
	Y, Height float64
}

const plotWidth, plotHeight = 900, 160

// Plot lays the chart out.
func (c Chart) Plot() Plot {
	tallest := 0
	for _, bar := range c.Bars {
		total := 0
		for _, part := range bar.Parts {
			total += part.Count
		}
		tallest = max(tallest, total)
	}
	half := roundUp((tallest + 1) / 2)
	plot := Plot{Top: 2 * half, Half: half}

	step := plotWidth / float64(len(c.Bars))
	for i, bar := range c.Bars {
		stack := Stack{Title: bar.Title, X: (float64(i) + 0.1) * step, Width: 0.8 * step}
		y := float64(plotHeight)
		for _, part := range bar.Parts {
			if part.Count > 0 {
				// One refusal among thousands of points must still show.
				height := max(2, plotHeight*float64(part.Count)/float64(plot.Top))
				y -= height
				stack.Boxes = append(stack.Boxes, Box{part.Class, y, height})
			}
		}
		if stack.Boxes != nil {
			plot.Stacks = append(plot.Stacks, stack)
		}
	}
	return plot
}

// roundUp returns the least number of one significant digit that is not below n or 1.
func roundUp(n int) int {
	unit := 1
	for n > 10*unit {
		unit *= 10
	}
	return max(1, (n+unit-1)/unit*unit)
}
