package main

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/helper"
	"github.com/wakeproof/wakeproof/providers/host/cache"
	"github.com/wakeproof/wakeproof/reports"
)

// version has no parentheses, as Go's "(devel)" has, because it goes into file names.
func version() string { return strings.Trim(helper.Version(), "()") }

func init() {
	var short bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version, the formats that it speaks, and the SHA-256 of its executables",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			if short {
				fmt.Println(version())
				return
			}
			fmt.Printf("wakeproof %s (%s, wire protocol %d, report format %d)\n", version(), runtime.Version(), providers.WireVersion, reports.FormatVersion)
			for _, name := range []string{"wakeproof", "wakeproof-helper", "wakeproof-guest", "wakeproof-helper-msb-sdk"} {
				sum, err := siblingSHA256(name)
				if err != nil {
					sum = "not installed"
				}
				fmt.Printf("%-64s  %s\n", sum, name)
			}
		},
	}
	cmd.Flags().BoolVar(&short, "short", false, "print only the version")
	root.Version = version()
	root.AddCommand(cmd)
}

func siblingSHA256(name string) (string, error) {
	path, err := cache.Sibling(name)
	if err != nil {
		return "", err
	}
	return cache.FileSHA256(path)
}
