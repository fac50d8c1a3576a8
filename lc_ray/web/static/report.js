// The static report: the app over the data in this file.

startApp(document.getElementById("app"), embeddedSource(JSON.parse(document.getElementById("data").textContent)));
