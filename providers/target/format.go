package target

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/backends"
)

// defaults lie under every target. An operation that takes 7 s in the lab takes many times that
// when the host is busy too.
const defaults = "{memory: 256MiB, cpus: 1, challenge: 64MiB, timeout: 3m, expect: suspension}"

// format is the file format for one backend. Each key is the name of a field of Target.
func format(backend backends.Descriptor) section {
	only := func(read rule) rule {
		return func(v value) (*yaml.Node, error) {
			if takers := takers(v.key); !slices.Contains(takers, backend.Name) {
				return nil, v.errorf("it is a setting of %s, and this target's provider is %s", join(takers), backend.Name)
			}
			return read(v)
		}
	}
	runtime := text(func(v value, text string) (string, error) {
		path, err := absolute(v, text)
		if err != nil || backend.ReadRuntime == nil {
			return path, err
		}
		return backend.ReadRuntime(strings.TrimSpace(text), path)
	})
	workload := scripts("init", "start", "ready", "turn", "verify", "client")
	workload["port"] = port
	return section{
		"provider": provider, "helper": path, "image": path, "memory": size, "challenge": size, "cpus": cpus,
		"timeout": duration, "env": env, "expect": expect, "budgets": mapping(foldKey, budget), "waivers": waivers,
		"workload": workload.read, "user": user, "daemon": scripts("restart").read,
		"sha256": section{"helper": hash, "runtime": hash, "wrapper": hash, "firmware": hash, "image": hash, "package": only(hash)}.read,

		"runtime": only(runtime), "firmware": only(path), "integrity": only(boolean), "clones": only(boolean),
		"accel":          only(oneOf(providers.AccelAuto, providers.AccelKVM, providers.AccelTCG)),
		"snapshot":       only(oneOf(providers.SnapshotMapped, providers.SnapshotStream)),
		"restore":        only(oneOf(providers.RestoreEager, providers.RestoreForked)),
		"retention":      only(oneOf(providers.RetainSnapshot, providers.RetainMemory)),
		"workspace":      only(oneOf(providers.MountDirectory, providers.MountNone)),
		"virtualization": only(oneOf(providers.VirtualizationKVM, providers.VirtualizationEmulated, providers.VirtualizationNone)),
		"network":        only(section{"host": line, "vsock": boolean}.read),
		"format-version": only(section{"file": line, "key": line}.read),
		"commands": only(scripts("create", "exec", "status", "suspend", "resume", "kill", "verify", "thaw",
			"delete-snapshot", "pids", "artifacts", "version").read),
	}
}

// takers lists the backends that claim a key. None does if all of them have it.
func takers(key string) (names []providers.Kind) {
	for _, d := range backends.All {
		if slices.Contains(d.Keys, key) {
			names = append(names, d.Name)
		}
	}
	return names
}

// providerNames lists the backends, and then the bundled targets that can stand for one.
func providerNames() (names []providers.Kind) {
	for _, d := range backends.All {
		names = append(names, d.Name)
	}
	for _, name := range Bundled() {
		if !slices.Contains(names, providers.Kind(name)) {
			names = append(names, providers.Kind(name))
		}
	}
	return names
}

func provider(v value) (*yaml.Node, error) { return oneOf(providerNames()...)(v) }

var (
	hashForm       = regexp.MustCompile(`^[0-9a-f]{64}$`)
	sizeForm       = regexp.MustCompile(`^(\d+(?:\.\d+)?)\p{Zs}*([kmgt])i?b?$`)
	envName        = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	latencyName    = regexp.MustCompile(`^[a-z][a-z0-9-]*$`)
	percentileForm = regexp.MustCompile(`^p\d\d?(\.\d{1,3})?$`)
	userForm       = regexp.MustCompile(`^([^\s:\pC-][^\s:\pC]*(:[^\s:\pC]+)?)?$`)
	spelledUnits   = strings.NewReplacer(" ", "", "\u00a0", "", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")

	path = text(absolute)
	line = text(func(_ value, text string) (string, error) { return strings.Join(strings.Fields(text), " "), nil })

	user = text(func(v value, text string) (string, error) {
		if text = strings.TrimSpace(text); !userForm.MatchString(text) {
			return "", v.errorf("expected a user and perhaps a group, by name or number, such as app or 1000:1000")
		}
		return text, nil
	})

	boolean = word("true or false", func(word string) (bool, bool) {
		yes := slices.Contains([]string{"true", "yes", "on", "1"}, word)
		return yes, yes || slices.Contains([]string{"false", "no", "off", "0"}, word)
	})
	cpus = word("a whole number from 1 to 255", func(word string) (uint64, bool) {
		n, err := strconv.ParseUint(strings.TrimSuffix(word, ".0"), 10, 8)
		return n, err == nil && n > 0
	})
	port = word("a port from 1 to 65535", func(word string) (uint64, bool) {
		n, err := strconv.ParseUint(word, 10, 16)
		return n, err == nil && n > 0
	})
	duration = word("a positive duration with its unit, such as 400ms, 90s or 2m", func(word string) (time.Duration, bool) {
		d, err := time.ParseDuration(spelledUnits.Replace(word))
		return d, err == nil && d > 0
	})
	date = word("a date as year-month-day, such as 2030-06-30", func(word string) (string, bool) {
		day, err := time.Parse("2006-1-2", strings.ReplaceAll(word, "/", "-"))
		return day.Format(time.DateOnly), err == nil
	})
	// An empty pin is refused: an unset variable in a pipeline must not turn a pin off.
	hash = word("a SHA-256 of 64 hexadecimal digits", func(word string) (string, bool) {
		word = strings.TrimPrefix(word, "sha256:")
		return word, hashForm.MatchString(word)
	})
	// Every unit is a power of 1024, as QEMU, Docker and msb read it. They disagree on a bare number.
	size = word("a whole number of MiB up to 4TiB, with its unit, such as 256MiB or 1.5GiB", func(word string) (int64, bool) {
		match := sizeForm.FindStringSubmatch(word)
		if match == nil {
			return 0, false
		}
		number, _ := strconv.ParseFloat(match[1], 64)
		bytes := number * float64(int64(1024)<<(10*strings.Index("kmgt", match[2])))
		return int64(bytes), bytes > 0 && bytes <= 4<<40 && Size(bytes)%MiB == 0
	})
)

func scripts(names ...string) section {
	s := section{}
	for _, name := range names {
		s[name] = text(func(_ value, text string) (string, error) {
			if strings.TrimSpace(text) == "" {
				return "", nil
			}
			return text, nil
		})
	}
	return s
}

func env(v value) (*yaml.Node, error) {
	bytes := 0
	return mapping(strings.TrimSpace, func(entry value) (*yaml.Node, error) {
		// `TOKEN=secret` in braces is a key to YAML, so these errors do not quote the key.
		switch v.line, bytes = entry.line, bytes+len(entry.Value); {
		case !envName.MatchString(entry.name):
			return nil, v.errorf("expected `NAME: value`, with a name of letters, digits and underscores")
		case bytes > maxBytes:
			return nil, v.errorf("it is limited to %d KiB, with aliases expanded", maxBytes>>10)
		}
		// As written, so that `null` and `~` reach the guest too.
		return text(func(v value, _ string) (string, error) { return v.Value, nil })(entry)
	})(v)
}

// expect also takes a list that is written with commas alone.
func expect(v value) (*yaml.Node, error) {
	var names []string
	_, err := list(v, func(item value) (*yaml.Node, error) {
		written, err := line(item)
		if err != nil {
			return nil, err
		}
		for part := range strings.SplitSeq(written.Value, ",") {
			if _, err := oneOf(Suspension, Clones, Workspace, FormatVersion, Network, Clock, Entropy, Root, LargeOutput, Concurrency, Recovery, "none")(item.child(textNode(part), item.line)); err != nil {
				return nil, err
			}
			if name := foldKey(part); name != "none" && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
		return written, nil
	})
	if slices.Sort(names); err != nil {
		return nil, err
	}
	node := new(yaml.Node)
	return node, node.Encode(names)
}

func budget(v value) (*yaml.Node, error) {
	if !latencyName.MatchString(v.name) || v.Kind != yaml.MappingNode || len(v.Content) == 0 {
		return nil, v.errorf("expected a latency and its percentiles, such as `resume: {p95: 400ms}`")
	}
	spell := func(key string) string { return strings.Replace(foldKey(key), "median", "p50", 1) }
	return mapping(spell, func(gate value) (*yaml.Node, error) {
		if err := new(Percentile).UnmarshalText([]byte(gate.name)); err != nil {
			return nil, gate.errorf("unknown key; %v", err)
		}
		return duration(gate)
	})(v)
}

func waivers(v value) (*yaml.Node, error) {
	if isNull(v.Node) {
		return &yaml.Node{Kind: yaml.SequenceNode}, nil
	}
	waived := map[string]bool{}
	return list(v, func(item value) (*yaml.Node, error) {
		var w Waiver
		node, err := section{"check": line, "reason": line, "expires": date}.read(item)
		if err == nil {
			err = node.Decode(&w)
		}
		switch {
		case err != nil:
			return nil, err
		case w.Check == "" || w.Reason == "" || w.Expires.IsZero():
			return nil, item.errorf("a waiver needs all of check, reason and expires")
		case strings.ContainsAny(w.Check, "*?, "):
			return nil, item.errorf("a waiver names exactly one check or family, as the report spells it, not %q", w.Check)
		case waived[w.Check]:
			return nil, item.errorf("the check %q is waived twice", w.Check)
		}
		waived[w.Check] = true
		return node, nil
	})
}
