package providers

// Paths points to each of the image's paths, set or not, for a caller that keeps the files elsewhere.
func (i *Image) Paths() []*string {
	return []*string{&i.Rootfs, &i.Archive, &i.Disk, &i.Initrd, &i.Agent}
}
