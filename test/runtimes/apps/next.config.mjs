// By default a build asks the internet for security notices.
export default { experimental: { agentUpgrade: false } }
