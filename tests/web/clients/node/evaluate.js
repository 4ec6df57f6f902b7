// node evaluate.js URL TOKEN CASES: the details of each [flag, context], as JSON.
import { OFREPProvider } from "@openfeature/ofrep-provider";
import { OpenFeature } from "@openfeature/server-sdk";

const [baseUrl, token, cases] = process.argv.slice(2);
await OpenFeature.setProviderAndWait(new OFREPProvider({ baseUrl, headers: [["Authorization", `Bearer ${token}`]] }));

const details = [];
for (const [flag, context] of JSON.parse(cases)) {
  const { value, variant, reason, errorCode, flagMetadata } = await OpenFeature.getClient().getStringDetails(
    flag,
    "default",
    context,
  );
  details.push([value, variant ?? null, reason, errorCode ?? null, flagMetadata.enrolled ?? null]);
}
console.log(JSON.stringify(details));
await OpenFeature.close();
