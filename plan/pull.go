package plan

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	v1 "k8s.io/api/core/v1"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/internal/podspec"
)

// Credential is a login for an image's registry, from a pull secret.
type Credential struct {
	// Field is the entry of spec.imagePullSecrets.
	Field *Field
	// Registry is the host of the image's registry, with its port if it has one.
	Registry           string
	Username, Password Text
}

// A keyringEntry is one login of a pull secret.
type keyringEntry struct {
	// secret is the index in imagePullSecrets.
	secret int
	// key is the host and the path that the login is for.
	key                string
	username, password Text
}

type dockerLogin struct {
	Username string `json:"username"`
	Password string `json:"password"`
	Auth     string `json:"auth"`
}

// pullSecrets fills the keyring, in the order in which a kubelet tries its entries.
func (b *builder) pullSecrets() {
	seen := map[string]bool{}
	for i, ref := range b.spec.ImagePullSecrets {
		if ref.Name == "" || setKey(seen, ref.Name, true) {
			continue
		}
		f := b.item(b.root, "imagePullSecrets", i, nil)
		secret, what := b.secrets.find(ref.Name), "Secret "+quote(ref.Name)
		switch {
		case secret == nil && b.opts.AssumeReferences:
			b.missing(f, what)
		case secret == nil:
			b.report(f, podbridge.Dropped, podbridge.CodeIgnored, what+" was not found, so images are pulled without it, as on a kubelet. Create it before the pod.")
		case secret.Type != v1.SecretTypeDockerConfigJson && secret.Type != v1.SecretTypeDockercfg:
			b.report(f, podbridge.Dropped, podbridge.CodeIgnored, what+" is ignored, as on a kubelet. Give it the type "+string(v1.SecretTypeDockerConfigJson)+".")
		case !b.readLogins(i, secret):
			b.malformedPullSecret(f, what)
		}
	}
	slices.SortStableFunc(b.keyring, func(a, b keyringEntry) int { return cmp.Compare(b.key, a.key) })
}

// malformedPullSecret has the pod wait for a better Secret, as a kubelet's failing pulls
// do. The parser's own error is left out, since it could quote the secret.
func (b *builder) malformedPullSecret(f *Field, what string) {
	what += " is not a Docker configuration: its JSON, or the base64 of user:password in an \"auth\", is malformed."
	for _, c := range podspec.Containers(&b.spec) {
		if c.ImagePullPolicy != v1.PullNever {
			b.note(f, *missingReference(what, "The pod can start once that is fixed."))
			return
		}
	}
	b.report(f, podbridge.Dropped, podbridge.CodeIgnored, what+" No image is pulled, so the pod runs without it.")
}

func (b *builder) readLogins(index int, secret *v1.Secret) bool {
	var config struct {
		Auths map[string]dockerLogin `json:"auths"`
	}
	content := data{texts: secret.StringData, bytes: secret.Data}
	var err error
	if secret.Type == v1.SecretTypeDockercfg {
		if text, _ := content.get(v1.DockerConfigKey); text != "" {
			err = json.Unmarshal([]byte(text), &config.Auths)
		}
	} else if text, _ := content.get(v1.DockerConfigJsonKey); text != "" {
		err = json.Unmarshal([]byte(text), &config)
	}
	if err != nil {
		return false
	}
	for _, address := range slices.Sorted(maps.Keys(config.Auths)) {
		login := config.Auths[address]
		if !login.decodeAuth() {
			return false
		}
		if key, ok := keyringKey(address); ok {
			// Servers echo the two joined, in base64.
			b.secret(login.Username + ":" + login.Password)
			b.keyringBytes += len(key) + entryBytes
			b.keyring = append(b.keyring, keyringEntry{index, key, SecretText(login.Username), b.secret(login.Password)})
		}
	}
	return true
}

// decodeAuth lets "auth" override the user name and password.
func (l *dockerLogin) decodeAuth() (ok bool) {
	if l.Auth == "" {
		return true
	}
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimSpace(l.Auth), "="))
	l.Username, l.Password, ok = strings.Cut(string(decoded), ":")
	return ok && err == nil
}

// keyringKey strips an address of its scheme and of the registry API's own path.
func keyringKey(address string) (string, bool) {
	if !strings.HasPrefix(address, "https://") && !strings.HasPrefix(address, "http://") {
		address = "https://" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return "", false
	}
	prefix := u.Path
	if strings.HasPrefix(prefix, "/v1/") || strings.HasPrefix(prefix, "/v2/") {
		prefix = prefix[len("/v1"):]
	}
	if prefix == "/" {
		prefix = ""
	}
	return u.Host + prefix, true
}

// credentials returns the logins that a kubelet would try for an image.
func (b *builder) credentials(image Part[string]) []Credential {
	if len(b.keyring) == 0 || !b.spend(&b.logins, image.Field, b.keyringBytes) {
		return nil
	}
	named, err := reference.ParseNormalizedNamed(image.Value)
	if err != nil {
		return nil // The pull fails on the name, with or without a login.
	}
	registry := reference.Domain(named)
	var found []Credential
	collect := func(matches func(key string) bool) {
		for _, entry := range b.keyring {
			if matches(entry.key) {
				f := b.item(b.root, "imagePullSecrets", entry.secret, leftCredential).inside(image.Field)
				found = append(found, Credential{f, registry, entry.username, entry.password})
			}
		}
	}
	collect(func(key string) bool { return keyMatches(key, named.Name()) })
	// The registry of bare names is also known by its index host, but only as a last resort.
	if len(found) == 0 && reference.FamiliarName(named) != named.Name() {
		collect(func(key string) bool { return key == "index."+registry })
	}
	return found
}

// keyMatches reports whether a key is for a repository: the same port, a host whose
// labels each match a glob, and a path that is a plain prefix.
func keyMatches(key, repository string) bool {
	keyLabels, keyPort, keyPath := splitRepository(key)
	labels, port, repoPath := splitRepository(repository)
	return keyPort == port && strings.HasPrefix(repoPath, keyPath) &&
		slices.EqualFunc(keyLabels, labels, func(glob, label string) bool {
			matches, err := path.Match(glob, label)
			return err == nil && matches
		})
}

func splitRepository(name string) (labels []string, port, rest string) {
	host, rest, _ := strings.Cut(name, "/")
	if i := strings.LastIndexByte(host, ':'); i > strings.LastIndexByte(host, ']') {
		host, port = host[:i], host[i+1:]
	}
	return strings.Split(strings.Trim(host, "[]"), "."), port, rest
}
