"""results.json, and all that is made from it. Nothing here touches a port."""
