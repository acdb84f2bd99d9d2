package quant

import "math"

// peaks are the greatest of the values that a channel reached in each sample, in falling order. None is negative.
type peaks [16]float32

func (p *peaks) add(peak float32) {
	for i := len(p) - 1; i >= 0 && peak > p[i]; i-- {
		if i+1 < len(p) {
			p[i+1] = p[i]
		}
		p[i] = peak
	}
}

// tail predicts one side of a channel in samples that calibration has not seen.
type tail struct {
	firm float64 // two samples reached it, so it is no accident
	// usual goes by the channel's own peaks, and surprise by those that stood out in any channel.
	// A feature of one kind of object may have been silent in all the samples.
	usual, surprise excess
}

// excess is the mean square by which peaks pass a limit. It falls exponentially from the onset.
type excess struct{ onset, atOnset, decay float64 }

func (e excess) beyond(limit float64) float64 {
	return e.atOnset * math.Exp(min(e.onset-limit, 0)/(e.decay+minScale))
}

func (t tail) beyond(limit float64) float64 { return t.usual.beyond(limit) + t.surprise.beyond(limit) }

func (t tail) length() float64 { return t.usual.decay + t.surprise.decay + minScale }

// excess fits an exponential distribution to what the peaks have over the least of them.
func (p *peaks) excess(samples int) excess {
	const doubt = 0.15 // of the greatest peak: an excess that is assumed beside those seen
	known := p[:min(samples, len(p))]
	onset, squares := float64(known[len(known)-1]), 2*square(doubt*float64(p[0]))
	for _, peak := range known {
		squares += square(float64(peak) - onset)
	}
	return excess{onset, squares / float64(samples), math.Sqrt(squares / 2 / float64(len(known)))}
}

// surpriseWeight allows for worse surprises than the samples held.
const surpriseWeight = 8

// fitTails predicts one side of each channel. A surprise is the lead of a channel's greatest peak over
// its second. Channels have units of their own, so leads are compared by the harm that they would do.
func fitTails(seen *statistics, harms []float64, side func(*channelStatistics) *peaks) []tail {
	var squares, cubes, fourths float64
	for c, harm := range harms {
		p := side(&seen.channels[c])
		lead := math.Sqrt(harm) * float64(p[0]-p[1])
		squares, cubes, fourths = squares+lead*lead, cubes+lead*lead*lead, fourths+square(lead*lead)
	}
	tails, greatest := make([]tail, len(harms)), seen.peak()
	for c, harm := range harms {
		p := side(&seen.channels[c])
		tails[c] = tail{firm: float64(p[min(1, seen.samples-1)]), usual: p.excess(seen.samples)}
		if cubes > 0 && harm > 0 {
			tails[c].surprise = excess{
				onset:   tails[c].firm,
				atOnset: surpriseWeight * min(squares/float64(len(harms))/harm, square(greatest)) / float64(seen.samples),
				// For exponential leads this is their mean. For others it follows the longest.
				decay: min(fourths/cubes/4/math.Sqrt(harm), greatest),
			}
		}
	}
	return tails
}
