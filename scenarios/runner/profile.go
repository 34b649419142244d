package runner

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// ProfileName names how thorough a run is.
type ProfileName string

// The profiles, each of which includes the one before.
const (
	Quick   ProfileName = "quick"
	Release ProfileName = "release"
	Nightly ProfileName = "nightly"
)

// Profile is the sizes that a profile gives to scenarios.
type Profile struct {
	Name   ProfileName
	Cycles int
	// LongSuspension is how long a guest stays suspended in the checks of time. At its longest it
	// is well past the 20 s after which Linux takes a pause for a lockup.
	LongSuspension time.Duration
}

// Profiles lists them, from the smallest.
var Profiles = []Profile{
	{Name: Quick, Cycles: 3, LongSuspension: 3 * time.Second},
	{Name: Release, Cycles: 100, LongSuspension: 5 * time.Second},
	{Name: Nightly, Cycles: 1000, LongSuspension: 70 * time.Second},
}

// FindProfile returns the profile of that name.
func FindProfile(name string) (Profile, error) {
	if i := rank(ProfileName(strings.ToLower(name))); i >= 0 {
		return Profiles[i], nil
	}
	return Profile{}, fmt.Errorf("unknown profile %q; there are: quick, release, nightly", name)
}

func rank(name ProfileName) int {
	return slices.IndexFunc(Profiles, func(p Profile) bool { return p.Name == name })
}

// AtLeast reports whether the profile includes the named one.
func (p Profile) AtLeast(name ProfileName) bool { return rank(p.Name) >= rank(name) }

// From is a Check.Only for the named profile and those above it.
func From(name ProfileName) func(Profile) bool {
	return func(p Profile) bool { return p.AtLeast(name) }
}

// Sized picks a number of cycles by profile. --cycles can lower it.
func (p Profile) Sized(quick, release, nightly int) int {
	return min(map[ProfileName]int{Quick: quick, Release: release, Nightly: nightly}[p.Name], p.Cycles)
}

// Seconds is a time for each of the Profiles.
type Seconds [3]int

// In picks the time for a profile.
func (s Seconds) In(p Profile) int { return s[max(rank(p.Name), 0)] }
