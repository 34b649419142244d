package main

// row is one line of the support table.
type row struct {
	// suite is the Debian release in whose tree the row runs, and name what selects it there.
	suite, name string
	// setup is the purpose that ci/setup.sh installs packages for.
	setup string
	// script runs wakeproof as $W, with its report in $OUT. $MSB is microsandbox's msb.
	script string
	// what says in the table what the script does.
	what   string
	asUser bool
	// other is a second release, whose tree the script finds at $OTHER.
	other string
}

var releases = map[string]string{"bookworm": "Debian 12", "trixie": "Debian 13", "sid": "Debian unstable"}

func quick(suite, target, setup string) row {
	return row{suite: suite, name: target, setup: setup, what: "`quick`", script: "$W qualify --out $OUT --target " + target}
}

// upgrade moves sandboxes between the QEMU of Debian 12 and that of Debian 13.
func upgrade(mode, candidate, back string) row {
	return row{
		suite: "trixie", name: "upgrade-" + mode, setup: "run", other: "bookworm", what: "`cross-version`: `" + mode + "` snapshots from QEMU 7.2, " + back,
		script: `ci/compat/qemu-wrapper.sh "$OTHER" >/tmp/old-qemu && chmod +x /tmp/old-qemu &&
			$W compare --out $OUT --baseline qemu --candidate ` + candidate + ` --scenario cross-version --set accel=tcg \
				--set-baseline runtime=/tmp/old-qemu --set-baseline snapshot=` + mode,
	}
}

var matrix = []row{
	quick("bookworm", "qemu", "run"),
	quick("bookworm", "gvisor", "gvisor"),
	quick("bookworm", "docker", "docker"),
	quick("trixie", "qemu", "run"),
	{suite: "trixie", name: "qemu-as-user", setup: "run", asUser: true, what: "`quick`, as an ordinary user", script: "$W qualify --out $OUT --target qemu"},
	upgrade("mapped", "qemu", "and back"),
	upgrade("stream", "ci/compat/no-stream-back.yaml", "with [the way back](findings.md#qemu-72-cannot-restore-a-stream-of-qemu-10) waived"),
	{
		suite: "trixie", name: "handover-cpu", setup: "run", what: "`handover` from one lab to one that is three weeks later; refused in one without AVX2",
		script: `T="--target qemu --set timeout=5m --set challenge=8MiB" && D=$(mktemp -d) && trap 'rm -f $D/* && rmdir $D' EXIT &&
			$W lab -- handover leave $D --out $OUT $T &&
			{ $W lab --without avx2 -- handover take $D --out $OUT $T; [ $? = 3 ]; } && grep -q 'lacks avx2.*refused before' $OUT/report.json &&
			$W lab --clock-ahead 504h -- handover take $D --out $OUT $T`,
	},
	{
		suite: "trixie", name: "generic-kernel", setup: "run", what: "`ram-challenge` in the lab, with Debian's generic kernel in both",
		script: `kernel=$(ci/compat/generic-kernel.sh /var/cache/generic-kernel) &&
			$W lab --kernel $kernel -- qualify --out $OUT --target qemu --set firmware=$kernel --set timeout=5m --scenario ram-challenge`,
	},
	{
		suite: "trixie", name: "microsandbox", setup: "nightly", what: "`ram-challenge` in the lab",
		script: `$W lab -- qualify --out $OUT --target microsandbox --set runtime="$MSB" --scenario ram-challenge`,
	},
	{
		suite: "trixie", name: "gvisor", setup: "gvisor", what: "`quick`, with [one finding](findings.md#gvisor-20240729) waived",
		script: "$W qualify --out $OUT --target docs/examples/gvisor-2024.yaml",
	},
	quick("trixie", "docker", "docker"),
	quick("sid", "qemu", "run"),
	{
		suite: "sid", name: "criu", setup: "criu", what: "`quick`, with [findings](findings.md#criu-421-with-runc-13) waived",
		script: "$W qualify --out $OUT --target docs/examples/criu-4.yaml",
	},
}

// unrun lists what no tree can hold: the host, the runtime, and what wakeproof does about it.
var unrun = [][3]string{
	{"Ubuntu 22.04", "QEMU", "its kernel packages, its drivers as modules, and Node.js 12 are allowed for"},
	{"Ubuntu 24.04", "QEMU", "the same; `capture-faults` needs [user namespaces](install.md#user-namespaces-on-ubuntu)"},
	{"any", "microsandbox 0.8", "its new `snapshot` command line, and its check of who owns its home, are allowed for"},
	{"any", "gVisor of 2026", "its `pages.img` and its mount under `--root` are allowed for"},
}
