// Pi hands a provider one function that runs every extension's `before_provider_request` handler, and offers no other
// way to it. So the provider is wrapped for a single request, and its registration is then put back as it was.
import type { Api, Model, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ModelRegistry } from "@earendil-works/pi-coding-agent";

type Stream = Provider["streamSimple"];

/** A provider object and a named config delete each other, so each of these wraps in the form that is there. */
function wrapObject(registry: ModelRegistry, provider: Provider, streamSimple: Stream): () => void {
	const wrapper = new Proxy(provider, {
		get(target, key) {
			const value: unknown = key === "streamSimple" ? streamSimple : Reflect.get(target, key);
			return typeof value === "function" ? value.bind(target) : value;
		},
	});
	registry.registerProvider(wrapper);
	return () => {
		if (registry.getRegisteredNativeProvider(provider.id) === wrapper) registry.registerProvider(provider);
	};
}

function wrapConfig(registry: ModelRegistry, { provider, api }: Model<Api>, streamSimple: Stream): () => void {
	const before = registry.getRegisteredProviderConfig(provider);
	registry.registerProvider(provider, { api, streamSimple });
	const wrapped = registry.getRegisteredProviderConfig(provider);
	return () => {
		const now = registry.getRegisteredProviderConfig(provider);
		if (now?.streamSimple !== streamSimple) return;
		// Another extension may have registered meanwhile, which Pi merges into what is there.
		const restored = now === wrapped ? before : { ...now, streamSimple: before?.streamSimple };
		registry.unregisterProvider(provider);
		if (restored) registry.registerProvider(provider, restored);
	};
}

/** Passes the options of each request to this model's provider through `change`, until the returned function is called. */
export function wrapProvider(
	registry: ModelRegistry,
	model: Model<Api>,
	change: (options: SimpleStreamOptions | undefined) => SimpleStreamOptions | undefined,
): () => void {
	const registered = registry.getRegisteredNativeProvider(model.provider);
	const inner = registered ?? registry.getProvider(model.provider);
	if (!inner) return () => {};
	const stream: Stream = (target, context, options) => inner.streamSimple(target, context, change(options));
	return registered ? wrapObject(registry, registered, stream) : wrapConfig(registry, model, stream);
}
