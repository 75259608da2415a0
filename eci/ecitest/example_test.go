package ecitest_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	"github.com/podbridge/podbridge"
	"github.com/podbridge/podbridge/eci/eciclient"
	"github.com/podbridge/podbridge/eci/ecitest"
)

func Example() {
	standIn := ecitest.New(ecitest.Options{})
	server := httptest.NewTLSServer(standIn)
	defer server.Close()
	client, err := eciclient.New(eciclient.Config{
		Node: "virtual", Region: ecitest.Region, Endpoint: server.URL, Transport: server.Client().Transport,
		Credentials: eciclient.Static(eciclient.Credentials{AccessKeyID: ecitest.AccessKeyID, AccessKeySecret: ecitest.AccessKeySecret}),
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer client.Close()

	standIn.FailNext("DescribeContainerGroups", 400, "Account.Arrearage")
	_, err = client.List(context.Background())
	fmt.Println(podbridge.KindOf(err))
	// Output: denied
}
