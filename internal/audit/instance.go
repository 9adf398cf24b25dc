package audit

import (
	"crypto/rand"
	"os"
	"strings"
)

const instanceIDLength = 8

// instanceAfter names the machine and the chain, so that collected lines can be
// told apart even if they come from one machine. A chain that goes on in a file
// keeps its name, so that a line that is missing at a restart still shows.
func instanceAfter(previous string) string {
	host, _ := os.Hostname() // The random part alone still tells chains apart.
	if id, same := strings.CutPrefix(previous, host+"/"); same && len(id) == instanceIDLength {
		return previous
	}
	return host + "/" + strings.ToLower(rand.Text()[:instanceIDLength])
}
