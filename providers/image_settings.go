package providers

// GuestImageSettings is the file in which a guest finds its ImageSettings, as JSON. Only a user's
// image has one.
const GuestImageSettings = "/etc/wakeproof-image.json"

// ImageSettings are the parts of a user's image that not every form of it can carry. They travel in
// the image's files, so that the guest can apply them whatever started it.
type ImageSettings struct {
	// User and Dir are the image's USER and WORKDIR.
	User string `json:"user,omitempty"`
	Dir  string `json:"dir,omitempty"`
	// Owned lists the files that are not root's.
	Owned []OwnedFiles `json:"owned,omitempty"`
}

// OwnedFiles are the files of an image that share an owner and a group.
type OwnedFiles struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
	// Paths are bytes, since a name need not be UTF-8.
	Paths [][]byte `json:"paths"`
}
