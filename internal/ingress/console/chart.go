package console

import (
	"fmt"
	"time"

	"github.com/postern/postern/internal/ingress/pages"
)

// The chart's size. Widths are in percent and heights in pixels, so that its
// text keeps its size on any screen.
const (
	chartColumns = 60
	columnWidth  = 100.0 / chartColumns
	plotHeight   = 180.0
	gridLines    = 4
)

var outcomeNames = [outcomes]string{delivered: "Delivered", failed: "Failed", refused: "Refused", deferred: "Put off"}

// tones are the style sheet's names for the outcomes.
var tones = [outcomes]string{delivered: "good", failed: "bad", refused: "barred", deferred: "wait"}

// window is a stretch of time that the chart can show.
type window struct {
	Key, Name, Per string
	// step is a column's time, and labelled that between two labels.
	step, labelled time.Duration
}

var windows = []window{
	{Key: "10m", Name: "10 minutes", Per: "10 seconds", step: 10 * time.Second, labelled: 2 * time.Minute},
	{Key: "1h", Name: "hour", Per: "minute", step: time.Minute, labelled: 15 * time.Minute},
}

type chart struct {
	window
	Legend  []series
	Columns []column
	// Levels label the vertical axis, and Times the horizontal one.
	Levels, Times []label
	Total         int
	// Share is of the attempts that were delivered, as text.
	Share string
}

type series struct {
	Name, Tone string
	Count      int
}

type column struct {
	Time   string
	X      float64
	Counts tally
	Blocks []block
}

type block struct {
	Tone      string
	Y, Height float64
}

type label struct {
	Text string
	At   float64
}

func newChart(activity *Activity, w window, now time.Time) chart {
	periods, start := activity.tallies(now, w.step, chartColumns)
	var sum tally
	tallest := 0
	for _, period := range periods {
		sum.add(period)
		tallest = max(tallest, period.total())
	}

	c := chart{window: w, Total: sum.total(), Share: pages.Percent(sum[delivered], sum.total())}
	for o, count := range sum {
		c.Legend = append(c.Legend, series{Name: outcomeNames[o], Tone: tones[o], Count: count})
	}
	step := gridStep(tallest)
	for line := range gridLines + 1 {
		c.Levels = append(c.Levels,
			label{Text: short(line * step), At: plotHeight * float64(gridLines-line) / gridLines})
	}
	for i, period := range periods {
		at, x := start.Add(time.Duration(i)*w.step).UTC(), float64(i)*columnWidth
		if at.Truncate(w.labelled).Equal(at) {
			c.Times = append(c.Times, label{Text: at.Format("15:04"), At: x})
		}
		if period.total() > 0 {
			c.Columns = append(c.Columns, column{
				Time: at.Format(time.TimeOnly), X: x, Counts: period, Blocks: stack(period, gridLines*step),
			})
		}
	}
	return c
}

func stack(period tally, top int) (blocks []block) {
	y := plotHeight
	for o, count := range period {
		if count > 0 {
			// One failure among thousands still shows.
			height := max(1, plotHeight*float64(count)/float64(top))
			y -= height
			blocks = append(blocks, block{Tone: tones[o], Y: y, Height: height})
		}
	}
	return blocks
}

// gridStep is the least round number with which the grid reaches tallest.
func gridStep(tallest int) int {
	for power := 1; ; power *= 10 {
		for _, digit := range []int{1, 2, 3, 4, 5, 6, 8} {
			if digit*power*gridLines >= tallest {
				return digit * power
			}
		}
	}
}

func short(n int) string {
	if n >= 1000 {
		return fmt.Sprintf("%gk", float64(n)/1000)
	}
	return pages.Number(n)
}
