package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/wakeproof/wakeproof/fixtures/testkit"
	"github.com/wakeproof/wakeproof/providers"
	"github.com/wakeproof/wakeproof/providers/host/cache"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	out, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func TestEveryFormHoldsTheGuestBinary(t *testing.T) {
	kernel := must(DistributionKernel(t.Context()))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	recipe := Recipe{Guest: testkit.WriteFile(t, "guest", "the guest binary"), Forms: providers.FormRootfs | providers.FormArchive | providers.FormDisk, Kernel: kernel}
	built := must(Build(t.Context(), recipe))

	img := must(tarball.ImageFromPath(built.Archive, new(must(name.NewTag(built.Tag)))))
	for form, got := range map[string]string{
		"agent":   string(must(os.ReadFile(built.Agent))),
		"rootfs":  string(must(os.ReadFile(built.Rootfs + providers.GuestBinary))),
		"archive": string(must(io.ReadAll(mutate.Extract(img)))),
		"disk":    output(t, "/sbin/debugfs", "-R", "cat "+providers.GuestBinary, built.Disk),
		"initrd":  output(t, "busybox", "cpio", "-i", "--to-stdout", "-F", built.Initrd, "init"),
	} {
		if !strings.Contains(got, "the guest binary") {
			t.Errorf("the %s lacks the guest binary", form)
		}
	}
	if got := must(img.ConfigFile()).RootFS.DiffIDs[0].Hex; got != built.Digest {
		t.Errorf("the digest is %s, and the archive's layer is %s", built.Digest, got)
	}

	// A suspended guest depends on these bytes, even after the cache has been lost.
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	again := must(Build(t.Context(), recipe))
	if again.Digest != built.Digest || must(cache.FileSHA256(again.Disk)) != must(cache.FileSHA256(built.Disk)) {
		t.Error("the same recipe gave another image")
	}
	recipe.Guest, recipe.Forms = testkit.WriteFile(t, "guest", "another guest binary"), providers.FormRootfs
	if other := must(Build(t.Context(), recipe)); other.Digest == built.Digest || other.Disk != "" || other.Archive != "" {
		t.Errorf("another guest binary, as a directory alone, gave %+v", other)
	}
}

func TestAHostProgramComesWithItsLibraries(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	built := must(Build(t.Context(), Recipe{Guest: testkit.WriteFile(t, "guest", "x"), Programs: []string{"make"}, Forms: providers.FormRootfs}))
	launcher := strings.ReplaceAll(string(must(os.ReadFile(built.Rootfs+"/usr/local/bin/make"))), "/opt/", built.Rootfs+"/opt/")
	if got := output(t, "sh", "-c", launcher, "make", "--version"); !strings.Contains(got, "GNU Make") {
		t.Errorf("got %q", got)
	}
	if _, err := os.Stat(built.Rootfs + "/opt/wakeproof/make/libc.so.6"); err != nil {
		t.Error(err)
	}
}

func usersImage(architecture string) v1.Image {
	var layer bytes.Buffer
	files := tar.NewWriter(&layer)
	_ = files.WriteHeader(&tar.Header{Name: "srv/data", Mode: 0o000, Uid: 70, Gid: 71, Size: 6})
	_, _ = io.WriteString(files, "theirs")
	files.Close()
	img := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Config: v1.Config{Env: []string{"MODE=a=b", "PATH=/srv"}}}))
	return must(mutate.AppendLayers(img, static.NewLayer(layer.Bytes(), types.OCIUncompressedLayer)))
}

func dockerArchive(img v1.Image) string {
	var archive strings.Builder
	_ = tarball.Write(must(name.NewTag("theirs:1")), img, &archive)
	return archive.String()
}

func ociArchive(t *testing.T, architectures ...string) string {
	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: usersImage(architecture), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}})
	}
	dir := t.TempDir()
	must(ocilayout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index})))
	return output(t, "tar", "-C", dir, "-c", ".")
}

func gzipped(plain string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, plain)
	w.Close()
	return packed.String()
}

func TestTheUsersImageKeepsItsFilesOwnersAndEnvironment(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	docker := dockerArchive(usersImage("amd64"))
	for format, archive := range map[string]string{"docker": docker, "gzip": gzipped(docker), "oci": ociArchive(t, "arm64", "amd64")} {
		built, err := Build(t.Context(), Recipe{Guest: testkit.WriteFile(t, "guest", "x"), Base: testkit.WriteFile(t, "image", archive), Forms: providers.FormRootfs | providers.FormArchive | providers.FormDisk})
		if err != nil {
			t.Fatalf("%s: %v", format, err)
		}
		if got := string(must(os.ReadFile(built.Rootfs + "/srv/data"))); got != "theirs" || built.Env["MODE"] != "a=b" {
			t.Errorf("%s: got %q and %v", format, got, built.Env)
		}
		if env := must(must(tarball.ImageFromPath(built.Archive, nil)).ConfigFile()).Config.Env; !slices.Equal(env, []string{"MODE=a=b", "PATH=/srv"}) {
			t.Errorf("%s: the archive's ENV is %q", format, env)
		}
		for file, want := range map[string]string{"/srv/data": "User: 70 Group: 71", providers.GuestBinary: "User: 0 Group: 0"} {
			if got := strings.Join(strings.Fields(output(t, "/sbin/debugfs", "-R", "stat "+file, built.Disk)), " "); !strings.Contains(got, want) {
				t.Errorf("%s: want %q in %s", format, want, got)
			}
		}
	}
}

func TestABadImageIsRefusedWithTheCause(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for want, archive := range map[string]string{
		"not an OCI or Docker archive": "FROM debian\n",
		"docker save":                  output(t, "tar", "-c", "image.go"),
		`"linux/arm64"`:                dockerArchive(usersImage("arm64")),
		"holds 0":                      ociArchive(t, "arm64"),
		"damaged":                      strings.Replace(ociArchive(t, "amd64"), "theirs", "THEIRS", 1),
	} {
		_, err := Build(t.Context(), Recipe{Guest: testkit.WriteFile(t, "guest", "x"), Base: testkit.WriteFile(t, "image", archive)})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestModulesComeAfterWhatTheyNeed(t *testing.T) {
	kernel := must(DistributionKernel(t.Context()))
	var names []string
	for _, module := range must(kernel.Modules("kvm-amd", "ext4", "kvm")) {
		names = append(names, module.Name)
	}
	if len(names) < 2 || names[len(names)-1] != "kvm_amd" || !slices.Contains(names, "kvm") || slices.Contains(names, "ext4") {
		t.Errorf("got %v", names)
	}
	if _, err := kernel.Modules("no_such_driver"); err == nil {
		t.Error("an unknown module was accepted")
	}
}

func TestTheUsersKernelGetsOnlyItsOwnModules(t *testing.T) {
	stock := must(DistributionKernel(t.Context()))
	for _, file := range []string{stock.BzImage, stock.ELF} {
		moved := filepath.Join(t.TempDir(), "kernel")
		if err := os.Symlink(file, moved); err != nil {
			t.Fatal(err)
		}
		if got := must(OpenKernel(t.Context(), moved)); got.Release != stock.Release || len(must(got.Modules("overlay"))) == 0 {
			t.Errorf("%s: got %+v", file, got)
		}
	}
	other := must(OpenKernel(t.Context(), testkit.WriteFile(t, "vmlinux", "\x7fELF Linux version 9.9.9-mine (me)")))
	if other.Release != "9.9.9-mine" || must(other.Modules("overlay")) != nil {
		t.Errorf("got %+v", other)
	}
	if _, err := OpenKernel(t.Context(), "image.go"); err == nil {
		t.Error("a text file passed for a kernel")
	}
}

func FuzzBootHeader(f *testing.F) {
	seed := make([]byte, 0x400)
	copy(seed[0x202:], "HdrS")
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		// The release becomes part of a path.
		if header, err := readBootHeader(bytes.NewReader(data)); err == nil && strings.Contains(header.release, "/") {
			t.Errorf("release %q", header.release)
		}
	})
}
