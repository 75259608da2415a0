package zuntest_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"github.com/podbridge/podbridge/zun/zuntest"
)

// Any OpenStack client can use the stand-in. The test then plays the container's part.
func Example() {
	cloud := zuntest.New(zuntest.Options{})
	server := httptest.NewServer(cloud)
	defer server.Close()

	ctx := context.Background()
	client, err := openstack.AuthenticatedClient(ctx, gophercloud.AuthOptions{
		IdentityEndpoint: zuntest.Env(server.URL)["OS_AUTH_URL"], UserID: zuntest.UserID, Password: zuntest.Password, TenantID: zuntest.ProjectID,
	})
	if err != nil {
		log.Panic(err)
	}
	request := &gophercloud.RequestOpts{JSONBody: map[string]string{"name": "job", "image": "busybox"}}
	resp, err := client.Request(ctx, "POST", server.URL+"/container/v1/containers?run=true", request)
	if err != nil {
		log.Panic(err)
	}
	resp.Body.Close()

	if err := cloud.ExitPlain("job", 3); err != nil {
		log.Panic(err)
	}
	job := cloud.PlainContainers()[0]
	fmt.Println("Docker says", job.State, "and Zun's list still says", job.Status)
	// Output: Docker says exited and Zun's list still says Running
}
