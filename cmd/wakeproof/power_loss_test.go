package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/reports"
)

// These use gVisor, which needs no KVM in the lab: see "The emulator's own defect" in docs/lab.md.
func TestSuspensionSurvivesPowerLoss(t *testing.T) {
	t.Parallel()
	got := testkit.Run(t, 0, "qualify", "--target", "gvisor", "--scenario", "host-power-loss", "--set", "challenge=16MiB", "--verbose", "--out", t.TempDir())
	if !strings.Contains(got.Stdout, "host-power-loss/later-suspension") {
		t.Errorf("got %s", got.Stdout)
	}
}

// This one runs in the lab, so it also covers the second lab that the host boots beside it.
func TestPowerLossCatchesAHelperThatSkipsItsFsyncs(t *testing.T) {
	t.Parallel()
	nosync, out := filepath.Join(t.TempDir(), "nosync"), t.TempDir()
	if said, err := exec.Command("go", "build", "-o", nosync, "./testdata/nosync").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	helper := testkit.WriteFile(t, "helper", fmt.Sprintf("#!/bin/sh\nexec %s %s\n", nosync, testkit.Binary(t, "wakeproof-helper")))
	testkit.Run(t, exitFail, "lab", "--", "qualify", "--target", "gvisor", "--scenario", "host-power-loss",
		"--set", "helper="+helper, "--set", "challenge=16MiB", "--out", out)

	report, err := reports.Load(out)
	if err != nil {
		t.Fatal(err)
	}
	for _, check := range report.Checks() {
		if check.Name == "host-power-loss/first-suspension" {
			if check.Verdict != reports.Fail || !strings.Contains(check.Expected, "resumes") || !strings.HasPrefix(check.Reproduce, "wakeproof lab -- qualify") {
				t.Errorf("got %+v", check)
			}
			return
		}
	}
	t.Error("the check was not made")
}
