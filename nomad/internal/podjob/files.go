package podjob

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/podbridge/podbridge/internal/podshell"
	"github.com/podbridge/podbridge/plan"
)

// PublishScript defines the shell function "adopt NAME". In a volume's directory, it gives the
// directory NAME the volume's group, and makes its files the volume's.
const PublishScript = podshell.Publish + `adopt() {
  chmod 755 "$1"
  if [ -g . ]; then find "$1" -type d -exec chgrp "$(stat -c %g .)" {} + -exec chmod g+s {} +; fi
  publish "$1"
}
`

// RenewedItem returns the name and the value of the gate's item that holds a file of MetaToken.
func RenewedItem(file *plan.File) (name, value string) {
	kind := PlainItem
	if file.Content.Secret() {
		kind = FileItem
	}
	// The paths of the token volume are few and fixed.
	name = kind + "renewed_" + strings.NewReplacer(".", "_", "-", "_", "/", "_").Replace(file.Path)
	return name, base64.StdEncoding.EncodeToString([]byte(file.Content.Reveal()))
}

// digestItem starts the items of DigestItem. A digest would help to guess a secret, so it counts as one.
const digestItem = TextItem + "_digest_"

// DigestItem returns the name and the value of the gate's item that tells which files a
// volume of MetaFiles holds.
func DigestItem(v *plan.Volume) (name, value string) {
	hash := sha256.New()
	for _, file := range v.Files.List {
		content := file.Content.Reveal()
		fmt.Fprintf(hash, "%q %v %v %d %s", file.Path, file.Mode.Value, file.Owner.Value, len(content), content)
	}
	return digestItem + v.Name, hex.EncodeToString(hash.Sum(nil)[:16])
}

// ForgetDigests removes every DigestItem, for when it is not known what the volumes hold.
func ForgetDigests(items map[string]string) {
	for name := range items {
		if strings.HasPrefix(name, digestItem) {
			delete(items, name)
		}
	}
}
