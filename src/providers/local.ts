const LOCAL_NAME = /^[^.:]+$|\.(localhost|local|lan|internal|home\.arpa)$/;
const LOCAL_IPV4 =
	/^(0|10|127|169\.254|192\.168|172\.(1[6-9]|2\d|3[01])|100\.(6[4-9]|[7-9]\d|1[01]\d|12[0-7]))(\.\d+)+$/;
const LOCAL_IPV6 = /^\[(::1?\]|f[cd][\da-f]{2}:|fe80:)/;
/** Their weights are not published, so a local address is only a proxy. */
const HOSTED_ONLY = /(?:^|[/.])(?:claude-|gemini-|gpt-[4-9])/i;

export interface ModelEndpoint {
	id: string;
	baseUrl: string;
	cost: { input: number; output: number };
}

/** A model without prices on a local or private address, which is most likely the user's own server. */
export function isSelfHosted({ id, baseUrl, cost }: ModelEndpoint): boolean {
	if (cost.input || cost.output || HOSTED_ONLY.test(id)) return false;
	const host = URL.parse(baseUrl)?.hostname ?? "";
	return [LOCAL_NAME, LOCAL_IPV4, LOCAL_IPV6].some((pattern) => pattern.test(host));
}
