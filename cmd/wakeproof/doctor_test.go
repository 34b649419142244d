package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

// pickyQEMU describes itself as QEMU does, and then rejects its flags.
func pickyQEMU(t *testing.T) string {
	return "runtime=" + testkit.WriteFile(t, "qemu", "#!/bin/sh\n"+`[ "$1" = --version ] || set -- "$@" -no-such-flag; exec qemu-system-x86_64 "$@"`+"\n")
}

func TestDoctorTriesWhatEachProfileNeeds(t *testing.T) {
	t.Parallel()
	said := testkit.Run(t, 0, "doctor", "--target", "qemu").Stdout
	for _, subject := range []string{"target qemu", "PostgreSQL", "Node.js", "small disk", "lab"} {
		if !regexp.MustCompile(subject + `\W+(quick|release|nightly)\W+ready`).MatchString(said) {
			t.Errorf("%s is not ready:\n%s", subject, said)
		}
	}
}

func TestDoctorIsNotReadyUntilAGuestHasBooted(t *testing.T) {
	t.Parallel()
	if said := testkit.Run(t, exitInconclusive, "doctor", "--target", "qemu", "--set", pickyQEMU(t)).Stdout; !strings.Contains(said, "-no-such-flag") {
		t.Errorf("%s", said)
	}
}

func TestARuntimeThatRejectsOurFlagsIsInconclusive(t *testing.T) {
	t.Parallel()
	run := qualifyBackend(t, exitInconclusive, "qemu", "--set", pickyQEMU(t), "--scenario", "ram-challenge")
	run.expect(t, "ram-challenge/create", reports.Inconclusive, "-no-such-flag: invalid option")
	if owner := run.checks["ram-challenge/create"].Owner; owner != reports.OwnerWakeproof {
		t.Errorf("its owner is %q", owner)
	}
	broken := testkit.WriteFile(t, "qemu", "#!/bin/sh\necho libfdt.so is missing >&2; exit 127\n")
	qualifyBackend(t, exitInconclusive, "qemu", "--set", "runtime="+broken).expect(t, "target/capabilities", reports.Inconclusive, "libfdt.so is missing")
}
