package sandbox

import (
	"fmt"
	"math/rand/v2"

	"github.com/wakeproof/wakeproof/fixtures/faults/damage"
	"github.com/wakeproof/wakeproof/fixtures/guest/challenge"
)

// Markers returns some pages of the challenge, and the newest marker file of each mount.
func Markers(c *challenge.Challenge, rng *rand.Rand) []damage.Marker {
	var markers []damage.Marker
	first, end := c.SteadyPages()
	for range 3 { // A format's framing may split any one of them.
		page := first + rng.IntN(end-first)
		markers = append(markers, damage.Marker{What: fmt.Sprintf("page %d of the challenge", page), Content: c.Page(page), RAM: true})
	}
	for _, mount := range c.Mounts() {
		path, content := c.Marker(mount, c.Markers()-1)
		markers = append(markers, damage.Marker{What: "the guest's " + path, Content: content})
	}
	return markers
}
