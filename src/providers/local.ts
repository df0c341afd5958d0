const LOCAL_NAME = /^[^.:]+$|\.(localhost|local|lan|internal|home\.arpa)$/;
const LOCAL_IPV4 =
	/^(0|10|127|169\.254|192\.168|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(\.\d+)+$/;
const LOCAL_IPV6 = /^\[(::1?\]|f[cd][\da-f]{2}:|fe80:)/;

export interface ModelEndpoint {
	baseUrl: string;
	cost: { input: number; output: number };
}

/** A model without prices on a local or private address, which is most likely the user's own server. */
export function isSelfHosted({ baseUrl, cost }: ModelEndpoint): boolean {
	const host = URL.parse(baseUrl)?.hostname ?? "";
	return !cost.input && !cost.output && [LOCAL_NAME, LOCAL_IPV4, LOCAL_IPV6].some((pattern) => pattern.test(host));
}
